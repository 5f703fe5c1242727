#ifndef FASTENV_SPACES_H
#define FASTENV_SPACES_H

#include <ns3/object.h>
#include <ns3/type-name.h>

#include <map>
#include <ostream>
#include <string>
#include <vector>

namespace ns3
{

class OpenGymSpace : public Object
{
  public:
    static TypeId GetTypeId();
    virtual void Print(std::ostream& where) const = 0;

    friend std::ostream& operator<<(std::ostream& where, const Ptr<OpenGymSpace>& space)
    {
        space->Print(where);
        return where;
    }
};

/// Without this, ns-3's own operator would print an address.
#define FASTENV_PRINTABLE(Class)                                                                                       \
    void Print(std::ostream& where) const override;                                                                    \
    friend std::ostream& operator<<(std::ostream& where, const Ptr<Class>& object)                                     \
    {                                                                                                                  \
        object->Print(where);                                                                                          \
        return where;                                                                                                  \
    }

class OpenGymDiscreteSpace : public OpenGymSpace
{
  public:
    /// `dtype` is the type of the values in Python.
    OpenGymDiscreteSpace(int n = 0, std::string dtype = "int64_t");
    static TypeId GetTypeId();
    FASTENV_PRINTABLE(OpenGymDiscreteSpace)

    int GetN() const;
    const std::string& GetDtype() const;

  private:
    int m_n;
    std::string m_dtype;
};

class OpenGymBoxSpace : public OpenGymSpace
{
  public:
    OpenGymBoxSpace() = default;
    /// `dtype` is `TypeNameGet<T>()` of the elements.
    OpenGymBoxSpace(double low, double high, std::vector<uint32_t> shape, std::string dtype);
    /// With a bound for each element, in row-major order.
    OpenGymBoxSpace(std::vector<float> low, std::vector<float> high, std::vector<uint32_t> shape, std::string dtype);
    static TypeId GetTypeId();
    FASTENV_PRINTABLE(OpenGymBoxSpace)

    /// The lowest of the lower bounds.
    float GetLow() const;
    /// The highest of the upper bounds.
    float GetHigh() const;
    std::vector<uint32_t> GetShape() const;
    const std::string& GetDtype() const;
    /// One bound for all the elements, or one for each.
    const std::vector<double>& GetLows() const;
    const std::vector<double>& GetHighs() const;

  private:
    std::vector<double> m_lows{0};
    std::vector<double> m_highs{0};
    std::vector<uint32_t> m_shape;
    std::string m_dtype{"float"};
};

class OpenGymTupleSpace : public OpenGymSpace
{
  public:
    static TypeId GetTypeId();
    FASTENV_PRINTABLE(OpenGymTupleSpace)

    bool Add(Ptr<OpenGymSpace> space);
    /// Null past the end.
    Ptr<OpenGymSpace> Get(uint32_t index) const;
    const std::vector<Ptr<OpenGymSpace>>& GetItems() const;

  private:
    std::vector<Ptr<OpenGymSpace>> m_items;
};

class OpenGymDictSpace : public OpenGymSpace
{
  public:
    static TypeId GetTypeId();
    FASTENV_PRINTABLE(OpenGymDictSpace)

    /// A key keeps its first value.
    bool Add(std::string key, Ptr<OpenGymSpace> space);
    /// Null for an unknown key.
    Ptr<OpenGymSpace> Get(const std::string& key) const;
    const std::map<std::string, Ptr<OpenGymSpace>>& GetItems() const;

  private:
    std::map<std::string, Ptr<OpenGymSpace>> m_items;
};

} // namespace ns3

#endif
