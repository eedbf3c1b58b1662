"""The command `scale`: measures a program on more and more nodes, in jobs of their own."""
