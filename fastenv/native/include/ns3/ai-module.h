// ns3-ai's Gym interface, as fastenv provides it. In a source tree, ns-3 generates this file.
#include "container.h"
#include "ns3-ai-gym-env.h"
#include "ns3-ai-gym-interface.h"
#include "spaces.h"
