#include "launch.h"

#include <ns3/global-value.h>
#include <ns3/rng-seed-manager.h>
#include <ns3/uinteger.h>

// This takes the place of ns-3's own. Many scenarios set a constant run number, which would make every episode alike.
void
ns3::RngSeedManager::SetRun(uint64_t run)
{
    if (!fastenv::g_episode)
    {
        GlobalValue::Bind("RngRun", UintegerValue(run));
    }
    else if (int64_t offset = fastenv::g_episode->request.run_offset; offset >= 0)
    {
        GlobalValue::Bind("RngRun", UintegerValue(run + offset));
    }
}
