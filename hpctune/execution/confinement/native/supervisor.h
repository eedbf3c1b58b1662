// Answers the calls that the filter hands over.
#pragma once

void answer_call(int listener);
