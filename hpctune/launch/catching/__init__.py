"""Catches the lines of an unchanged job script that start a program with a recipe."""
