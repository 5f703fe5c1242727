// What the classes of spaces, containers and environments have in common.
#ifndef FASTENV_OBJECTS_H
#define FASTENV_OBJECTS_H

#include <ns3/object.h>

#include <map>
#include <ostream>
#include <vector>

#define FASTENV_TYPE(Class, Parent, ...)                                                                               \
    NS_OBJECT_ENSURE_REGISTERED(Class);                                                                                \
    TypeId Class::GetTypeId()                                                                                          \
    {                                                                                                                  \
        static TypeId id = TypeId("ns3::" #Class).SetParent<Parent>().SetGroupName("OpenGym") __VA_ARGS__;             \
        return id;                                                                                                     \
    }
#define FASTENV_CONCRETE_TYPE(Class, Parent) FASTENV_TYPE(Class, Parent, .AddConstructor<Class>())

namespace ns3::fastenv
{

template <typename Item>
Item
Find(const std::vector<Item>& items, uint32_t index)
{
    return index < items.size() ? items[index] : Item();
}

template <typename Item>
Item
Find(const std::map<std::string, Item>& items, const std::string& key)
{
    auto found = items.find(key);
    return found == items.end() ? Item() : found->second;
}

template <typename Key, typename Item>
std::ostream&
operator<<(std::ostream& where, const std::pair<Key, Item>& entry)
{
    return where << entry.first << '=' << entry.second;
}

template <typename Items>
void
PrintItems(std::ostream& where, const char* opening, const Items& items, const char* closing)
{
    const char* separator = "";
    where << opening;
    for (const auto& item : items)
    {
        where << separator << item;
        separator = ", ";
    }
    where << closing;
}

} // namespace ns3::fastenv

#endif
