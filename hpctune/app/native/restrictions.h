/* Runs what hpctune/app/postfix.py has made of the restrictions. */
#pragma once
#include "knowledge.h"

bool restrictions_are_sound(const struct knowledge *knowledge);
/* `input` has a value for each field. */
bool restrictions_allow(const struct knowledge *knowledge, const struct value *input, int row);
