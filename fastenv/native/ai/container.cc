#include "objects.h"

#include <ns3/container.h>

namespace ns3
{

FASTENV_TYPE(OpenGymDataContainer, Object, )
FASTENV_CONCRETE_TYPE(OpenGymDiscreteContainer, OpenGymDataContainer)
FASTENV_CONCRETE_TYPE(OpenGymTupleContainer, OpenGymDataContainer)
FASTENV_CONCRETE_TYPE(OpenGymDictContainer, OpenGymDataContainer)

OpenGymDiscreteContainer::OpenGymDiscreteContainer(uint32_t)
{
}

bool
OpenGymDiscreteContainer::SetValue(uint32_t value)
{
    m_value = value;
    return true;
}

uint32_t
OpenGymDiscreteContainer::GetValue() const
{
    return m_value;
}

fastenv::Elements
OpenGymDiscreteContainer::GetElements() const
{
    return {fastenv::Dtype::Of<uint32_t>(), &m_value, 1};
}

void
OpenGymDiscreteContainer::SetElements(const fastenv::Elements& elements)
{
    static const std::string what = "the action";
    fastenv::Convert({elements.dtype, elements.data, 1}, fastenv::Dtype::Of<uint32_t>(), &m_value, what);
}

std::vector<uint32_t>
OpenGymDiscreteContainer::GetShape() const
{
    return {};
}

void
OpenGymDiscreteContainer::Print(std::ostream& where) const
{
    where << m_value;
}

bool
OpenGymTupleContainer::Add(Ptr<OpenGymDataContainer> item)
{
    m_items.push_back(item);
    return true;
}

Ptr<OpenGymDataContainer>
OpenGymTupleContainer::Get(uint32_t index) const
{
    return fastenv::Find(m_items, index);
}

const std::vector<Ptr<OpenGymDataContainer>>&
OpenGymTupleContainer::GetItems() const
{
    return m_items;
}

void
OpenGymTupleContainer::Print(std::ostream& where) const
{
    fastenv::PrintItems(where, "Tuple(", m_items, ")");
}

bool
OpenGymDictContainer::Add(std::string key, Ptr<OpenGymDataContainer> item)
{
    return m_items.emplace(std::move(key), item).second;
}

Ptr<OpenGymDataContainer>
OpenGymDictContainer::Get(const std::string& key) const
{
    return fastenv::Find(m_items, key);
}

std::vector<std::string>
OpenGymDictContainer::GetKeys() const
{
    std::vector<std::string> keys;
    for (const auto& entry : m_items)
    {
        keys.push_back(entry.first);
    }
    return keys;
}

const std::map<std::string, Ptr<OpenGymDataContainer>>&
OpenGymDictContainer::GetItems() const
{
    return m_items;
}

void
OpenGymDictContainer::Print(std::ostream& where) const
{
    fastenv::PrintItems(where, "Dict(", m_items, ")");
}

} // namespace ns3
