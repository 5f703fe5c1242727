// The module as one translation unit, which compiles sooner and lets a step be inlined.
#include "container.cc"
#include "elements.cc"
#include "field.cc"
#include "gym.cc"
#include "launch.cc"
#include "link.cc"
#include "spaces.cc"
#include "supervisor.cc"
