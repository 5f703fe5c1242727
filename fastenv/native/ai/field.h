#ifndef FASTENV_FIELD_H
#define FASTENV_FIELD_H

#include <ns3/container.h>

namespace ns3::fastenv
{

/**
 * A space, with a place for each Discrete and Box in it.
 *
 * A record holds one value: each leaf at its offset. A batch holds `rows` values: each leaf's array is
 * contiguous, at `rows` times its offset.
 */
class Field
{
  public:
    /// Takes its room from `size`, the record's so far. `name` is for messages.
    Field(Ptr<OpenGymSpace> space, const std::string& name, uint64_t& size, bool widensIntegers, int depth = 0);

    std::string Json(bool withBounds) const;
    /// A large array's progress through the batch is told in `written`, unless that is null.
    void Write(const Ptr<OpenGymDataContainer>& value, char* batch, uint64_t rows, uint64_t row, uint64_t* written) const;
    Ptr<OpenGymDataContainer> NewContainer() const;
    /// Put a record's value in one of `NewContainer`. False if the scenario holds some part of it, or has added one.
    bool Fill(OpenGymDataContainer& container, const char* record) const;

  private:
    enum Kind
    {
        DISCRETE,
        BOX,
        TUPLE,
        DICT
    };

    void ChooseDtype(const std::string& name);
    void MeasureBox();

    template <typename Container>
    const Container& Expect(const Ptr<OpenGymDataContainer>& value) const;

    Ptr<OpenGymSpace> m_space;
    std::string m_name;
    Kind m_kind;
    Dtype m_dtype{Dtype::Of<int64_t>()};
    uint64_t m_count{1};
    uint64_t m_offset{0};
    std::vector<Field> m_items;
    std::vector<std::string> m_keys;
};

} // namespace ns3::fastenv

#endif
