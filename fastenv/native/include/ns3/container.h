#ifndef FASTENV_CONTAINER_H
#define FASTENV_CONTAINER_H

#include "spaces.h"

#include <type_traits>

namespace ns3
{
namespace fastenv
{

/// An element type: NumPy's letter for its kind, and its size.
struct Dtype
{
    char kind;
    uint8_t size;

    template <typename T>
    static constexpr Dtype Of()
    {
        static_assert(std::is_arithmetic_v<T>, "a Box holds numbers");
        return {std::is_same_v<T, bool> ? 'b' : std::is_floating_point_v<T> ? 'f' : std::is_signed_v<T> ? 'i' : 'u',
                sizeof(T)};
    }

    constexpr bool operator==(Dtype other) const
    {
        return kind == other.kind && size == other.size;
    }
};

struct Elements
{
    Dtype dtype;
    const void* data;
    std::size_t count;
};

/// Copy, converting without clipping. A value that the type cannot hold ends the program, with a message about `what`.
void Convert(const Elements& from, Dtype dtype, void* to, const std::string& what);
void Print(const Elements& elements, std::ostream& where);

} // namespace fastenv

class OpenGymDataContainer : public Object
{
  public:
    static TypeId GetTypeId();
    virtual void Print(std::ostream& where) const = 0;

    friend std::ostream& operator<<(std::ostream& where, const Ptr<OpenGymDataContainer>& container)
    {
        container->Print(where);
        return where;
    }
};

/// A container of numbers, and not of other containers.
class OpenGymLeafContainer : public OpenGymDataContainer
{
  public:
    virtual fastenv::Elements GetElements() const = 0;
    virtual void SetElements(const fastenv::Elements& elements) = 0;
    virtual std::vector<uint32_t> GetShape() const = 0;
};

class OpenGymDiscreteContainer : public OpenGymLeafContainer
{
  public:
    /// The space decides which values are in range, so `n` is not kept.
    OpenGymDiscreteContainer(uint32_t n = 0);
    static TypeId GetTypeId();
    FASTENV_PRINTABLE(OpenGymDiscreteContainer)

    bool SetValue(uint32_t value);
    uint32_t GetValue() const;

    fastenv::Elements GetElements() const override;
    void SetElements(const fastenv::Elements& elements) override;
    std::vector<uint32_t> GetShape() const override;

  private:
    uint32_t m_value{0};
};

template <typename T = float>
class OpenGymBoxContainer : public OpenGymLeafContainer
{
  public:
    OpenGymBoxContainer() = default;

    OpenGymBoxContainer(std::vector<uint32_t> shape)
        : m_shape(std::move(shape))
    {
    }

    static TypeId GetTypeId()
    {
        static TypeId id = TypeId("ns3::OpenGymBoxContainer<" + TypeNameGet<T>() + ">")
                               .template SetParent<OpenGymDataContainer>()
                               .SetGroupName("OpenGym")
                               .template AddConstructor<OpenGymBoxContainer<T>>();
        return id;
    }

    FASTENV_PRINTABLE(OpenGymBoxContainer)

    bool AddValue(T value)
    {
        if (m_data.empty())
        {
            std::size_t count = 1;
            for (uint32_t length : m_shape)
            {
                count *= length;
            }
            m_data.reserve(count);
        }
        m_data.push_back(value);
        return true;
    }

    /// Zero past the end.
    T GetValue(uint32_t index) const
    {
        return index < m_data.size() ? m_data[index] : Stored();
    }

    /// `std::move` the data in, to save a copy.
    bool SetData(std::vector<T> data)
    {
        if constexpr (std::is_same_v<T, Stored>)
        {
            m_data = std::move(data);
        }
        else
        {
            m_data.assign(data.begin(), data.end());
        }
        return true;
    }

    std::vector<T> GetData() const
    {
        return std::vector<T>(m_data.begin(), m_data.end());
    }

    std::vector<uint32_t> GetShape() const override
    {
        return m_shape;
    }

    fastenv::Elements GetElements() const override
    {
        return {fastenv::Dtype::Of<T>(), m_data.data(), m_data.size()};
    }

    void SetElements(const fastenv::Elements& elements) override
    {
        static const std::string what = "the action, cast to OpenGymBoxContainer<" + TypeNameGet<T>() + ">,";
        m_data.resize(elements.count);
        fastenv::Convert(elements, fastenv::Dtype::Of<T>(), m_data.data(), what);
    }

  private:
    // std::vector<bool> is not an array.
    using Stored = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;

    std::vector<uint32_t> m_shape;
    std::vector<Stored> m_data;
};

template <typename T>
void
OpenGymBoxContainer<T>::Print(std::ostream& where) const
{
    fastenv::Print(GetElements(), where);
}

class OpenGymTupleContainer : public OpenGymDataContainer
{
  public:
    static TypeId GetTypeId();
    FASTENV_PRINTABLE(OpenGymTupleContainer)

    bool Add(Ptr<OpenGymDataContainer> item);
    /// Null past the end.
    Ptr<OpenGymDataContainer> Get(uint32_t index) const;
    const std::vector<Ptr<OpenGymDataContainer>>& GetItems() const;

  private:
    std::vector<Ptr<OpenGymDataContainer>> m_items;
};

class OpenGymDictContainer : public OpenGymDataContainer
{
  public:
    static TypeId GetTypeId();
    FASTENV_PRINTABLE(OpenGymDictContainer)

    /// A key keeps its first value.
    bool Add(std::string key, Ptr<OpenGymDataContainer> item);
    /// Null for an unknown key.
    Ptr<OpenGymDataContainer> Get(const std::string& key) const;
    std::vector<std::string> GetKeys() const;
    const std::map<std::string, Ptr<OpenGymDataContainer>>& GetItems() const;

  private:
    std::map<std::string, Ptr<OpenGymDataContainer>> m_items;
};

/**
 * A Box action arrives in a container of its space's type. ns3-ai's programs expect `int32_t`, `uint32_t` or
 * `float`, by the kind of that type, so a cast to that container converts.
 */
template <typename Target>
Ptr<Target>
DynamicCast(const Ptr<OpenGymDataContainer>& container)
{
    Ptr<Target> cast(dynamic_cast<Target*>(PeekPointer(container)));
    constexpr char kind = std::is_same_v<Target, OpenGymBoxContainer<int32_t>>    ? 'i'
                          : std::is_same_v<Target, OpenGymBoxContainer<uint32_t>> ? 'u'
                          : std::is_same_v<Target, OpenGymBoxContainer<float>>    ? 'f'
                                                                                  : 0;
    if constexpr (kind != 0)
    {
        auto leaf = cast ? nullptr : dynamic_cast<OpenGymLeafContainer*>(PeekPointer(container));
        if (leaf && !dynamic_cast<OpenGymDiscreteContainer*>(leaf))
        {
            fastenv::Elements elements = leaf->GetElements();
            if (kind == (elements.dtype.kind == 'b' ? 'f' : elements.dtype.kind))
            {
                cast = CreateObject<Target>(leaf->GetShape());
                cast->SetElements(elements);
            }
        }
    }
    return cast;
}

} // namespace ns3

#endif
