#include "objects.h"

#include <ns3/spaces.h>

#include <algorithm>

namespace ns3
{

FASTENV_TYPE(OpenGymSpace, Object, )
FASTENV_CONCRETE_TYPE(OpenGymDiscreteSpace, OpenGymSpace)
FASTENV_CONCRETE_TYPE(OpenGymBoxSpace, OpenGymSpace)
FASTENV_CONCRETE_TYPE(OpenGymTupleSpace, OpenGymSpace)
FASTENV_CONCRETE_TYPE(OpenGymDictSpace, OpenGymSpace)

OpenGymDiscreteSpace::OpenGymDiscreteSpace(int n, std::string dtype)
    : m_n(n),
      m_dtype(std::move(dtype))
{
}

int
OpenGymDiscreteSpace::GetN() const
{
    return m_n;
}

const std::string&
OpenGymDiscreteSpace::GetDtype() const
{
    return m_dtype;
}

void
OpenGymDiscreteSpace::Print(std::ostream& where) const
{
    where << "Discrete(" << m_n << ')';
}

OpenGymBoxSpace::OpenGymBoxSpace(double low, double high, std::vector<uint32_t> shape, std::string dtype)
    : m_lows{low},
      m_highs{high},
      m_shape(std::move(shape)),
      m_dtype(std::move(dtype))
{
}

OpenGymBoxSpace::OpenGymBoxSpace(std::vector<float> low,
                                 std::vector<float> high,
                                 std::vector<uint32_t> shape,
                                 std::string dtype)
    : m_lows(low.begin(), low.end()),
      m_highs(high.begin(), high.end()),
      m_shape(std::move(shape)),
      m_dtype(std::move(dtype))
{
}

float
OpenGymBoxSpace::GetLow() const
{
    return m_lows.empty() ? 0 : *std::min_element(m_lows.begin(), m_lows.end());
}

float
OpenGymBoxSpace::GetHigh() const
{
    return m_highs.empty() ? 0 : *std::max_element(m_highs.begin(), m_highs.end());
}

std::vector<uint32_t>
OpenGymBoxSpace::GetShape() const
{
    return m_shape;
}

const std::string&
OpenGymBoxSpace::GetDtype() const
{
    return m_dtype;
}

const std::vector<double>&
OpenGymBoxSpace::GetLows() const
{
    return m_lows;
}

const std::vector<double>&
OpenGymBoxSpace::GetHighs() const
{
    return m_highs;
}

void
OpenGymBoxSpace::Print(std::ostream& where) const
{
    where << "Box(" << GetLow() << ", " << GetHigh();
    fastenv::PrintItems(where, ", [", m_shape, "], ");
    where << m_dtype << ')';
}

bool
OpenGymTupleSpace::Add(Ptr<OpenGymSpace> space)
{
    m_items.push_back(space);
    return true;
}

Ptr<OpenGymSpace>
OpenGymTupleSpace::Get(uint32_t index) const
{
    return fastenv::Find(m_items, index);
}

const std::vector<Ptr<OpenGymSpace>>&
OpenGymTupleSpace::GetItems() const
{
    return m_items;
}

void
OpenGymTupleSpace::Print(std::ostream& where) const
{
    fastenv::PrintItems(where, "Tuple(", m_items, ")");
}

bool
OpenGymDictSpace::Add(std::string key, Ptr<OpenGymSpace> space)
{
    return m_items.emplace(std::move(key), space).second;
}

Ptr<OpenGymSpace>
OpenGymDictSpace::Get(const std::string& key) const
{
    return fastenv::Find(m_items, key);
}

const std::map<std::string, Ptr<OpenGymSpace>>&
OpenGymDictSpace::GetItems() const
{
    return m_items;
}

void
OpenGymDictSpace::Print(std::ostream& where) const
{
    fastenv::PrintItems(where, "Dict(", m_items, ")");
}

} // namespace ns3
