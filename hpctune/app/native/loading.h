#pragma once
#include "knowledge.h"

/* Returns NULL, or else what went wrong. */
const char *load_knowledge(struct knowledge *knowledge, const char *path);
