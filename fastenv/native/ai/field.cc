#include "field.h"

#include "elements.h"
#include "failure.h"
#include "../layout.h"
#include "objects.h"

#include <algorithm>
#include <cmath>

namespace ns3::fastenv
{
namespace
{

constexpr int MOST_NESTING = 32;
constexpr uint64_t MOST_BYTES = uint64_t(1) << 30;
constexpr uint64_t PIECE = 1 << 16;

std::string
Quoted(const std::string& text)
{
    std::string quoted = "\"";
    for (unsigned char letter : text)
    {
        char escape[8];
        std::snprintf(escape, sizeof escape, letter < ' ' || letter == '"' || letter == '\\' ? "\\u%04x" : "%c", letter);
        quoted += escape;
    }
    return quoted + '"';
}

/// As strings, since JSON has no infinity.
std::vector<std::string>
QuotedNumbers(const std::vector<double>& numbers)
{
    std::vector<std::string> texts;
    for (double number : numbers)
    {
        std::ostringstream text;
        text.imbue(std::locale::classic());
        text.precision(17);
        text << '"' << number << '"';
        texts.push_back(text.str());
    }
    return texts;
}

} // namespace

Field::Field(Ptr<OpenGymSpace> space, const std::string& name, uint64_t& size, bool widensIntegers, int depth)
    : m_space(space),
      m_name(name)
{
    if (depth > MOST_NESTING)
    {
        Fail("the space of ", name, " nests more than ", MOST_NESTING, " deep: does it hold itself?");
    }
    if (auto tuple = DynamicCast<OpenGymTupleSpace>(space))
    {
        m_kind = TUPLE;
        for (const auto& item : tuple->GetItems())
        {
            m_items.emplace_back(item, name + '[' + std::to_string(m_items.size()) + ']', size, widensIntegers, depth + 1);
        }
        return;
    }
    if (auto dict = DynamicCast<OpenGymDictSpace>(space))
    {
        m_kind = DICT;
        for (const auto& [key, item] : dict->GetItems())
        {
            m_keys.push_back(key);
            m_items.emplace_back(item, name + '[' + Quoted(key) + ']', size, widensIntegers, depth + 1);
        }
        return;
    }
    if (auto discrete = DynamicCast<OpenGymDiscreteSpace>(space))
    {
        m_kind = DISCRETE;
        ChooseDtype(discrete->GetDtype());
        if (discrete->GetN() < 1 || m_dtype.kind != 'i' || m_dtype.size < 4)
        {
            Fail("the space of ", name, " is ", space, ": give it at least one value, as int32_t or int64_t");
        }
    }
    else if (DynamicCast<OpenGymBoxSpace>(space))
    {
        m_kind = BOX;
        MeasureBox();
        if (widensIntegers && m_dtype.kind != 'f')
        {
            m_dtype = Dtype::Of<int64_t>();
        }
    }
    else
    {
        Fail(name, " has no space: return a Discrete, Box, Tuple or Dict space for it");
    }
    m_offset = size;
    size += fe_round_up(m_count * m_dtype.size, alignof(long double));
    if (size > MOST_BYTES)
    {
        Fail("with ", name, ", one value takes more than ", MOST_BYTES, " bytes: use a smaller space");
    }
}

void
Field::ChooseDtype(const std::string& name)
{
    bool known = AnyType([&](auto zero) {
        m_dtype = Dtype::Of<decltype(zero)>();
        return name == TypeNameGet<decltype(zero)>();
    });
    if (!known)
    {
        Fail("the space of ", m_name, " has the dtype \"", name, "\": pass TypeNameGet<T>() of a number type");
    }
}

void
Field::MeasureBox()
{
    auto box = StaticCast<OpenGymBoxSpace>(m_space);
    ChooseDtype(box->GetDtype());
    for (uint32_t length : box->GetShape())
    {
        m_count = std::min(m_count * length, MOST_BYTES + 1);
    }
    const auto &lows = box->GetLows(), &highs = box->GetHighs();
    if (lows.size() != highs.size() || (lows.size() != 1 && lows.size() != m_count))
    {
        Fail("the space of ", m_name, " has ", m_count, " elements, but ", lows.size(), " lower and ", highs.size(),
             " upper bounds: give one of each for every element");
    }
    for (std::size_t index = 0; index < lows.size(); index++)
    {
        if (!(lows[index] <= highs[index]))
        {
            Fail("the space of ", m_name, " goes from ", lows[index], " to ", highs[index], ": give the lower bound first");
        }
    }
}

std::string
Field::Json(bool withBounds) const
{
    std::ostringstream json;
    json.imbue(std::locale::classic());
    if (m_kind == TUPLE || m_kind == DICT)
    {
        std::vector<std::string> items;
        for (const Field& item : m_items)
        {
            items.push_back((m_kind == DICT ? Quoted(m_keys[items.size()]) + ": " : "") + item.Json(withBounds));
        }
        PrintItems(json, m_kind == DICT ? "{\"items\": {" : "{\"items\": [", items, m_kind == DICT ? "}}" : "]}");
        return json.str();
    }
    json << "{\"offset\": " << m_offset << ", \"dtype\": \"" << m_dtype.kind << int(m_dtype.size) << '"';
    if (m_kind == DISCRETE)
    {
        json << ", \"n\": " << StaticCast<OpenGymDiscreteSpace>(m_space)->GetN();
    }
    else
    {
        auto box = StaticCast<OpenGymBoxSpace>(m_space);
        PrintItems(json, ", \"shape\": [", box->GetShape(), "]");
        if (withBounds)
        {
            PrintItems(json, ", \"low\": [", QuotedNumbers(box->GetLows()), "]");
            PrintItems(json, ", \"high\": [", QuotedNumbers(box->GetHighs()), "]");
        }
    }
    return json.str() + '}';
}

template <typename Container>
const Container&
Field::Expect(const Ptr<OpenGymDataContainer>& value) const
{
    auto container = dynamic_cast<const Container*>(PeekPointer(value));
    if (!container)
    {
        Fail(m_name, " is ", value ? "an " + value->GetInstanceTypeId().GetName() : "missing", ", but its space is ",
             m_space, ": make GetObservation() agree with GetObservationSpace()");
    }
    return *container;
}

void
Field::Write(const Ptr<OpenGymDataContainer>& value, char* batch, uint64_t rows, uint64_t row, uint64_t* written) const
{
    auto expectCount = [&](std::size_t found, std::size_t expected) {
        if (found != expected)
        {
            Fail(m_name, " has ", found, " elements, but its space ", m_space, " has ", expected,
                 ": make GetObservation() agree with GetObservationSpace()");
        }
    };
    if (m_kind == TUPLE)
    {
        const auto& items = Expect<OpenGymTupleContainer>(value).GetItems();
        expectCount(items.size(), m_items.size());
        for (std::size_t index = 0; index < m_items.size(); index++)
        {
            m_items[index].Write(items[index], batch, rows, row, written);
        }
    }
    else if (m_kind == DICT)
    {
        const auto& dict = Expect<OpenGymDictContainer>(value);
        // Both are sorted, so a key needs looking up only if the keys differ.
        auto next = dict.GetItems().begin();
        for (std::size_t index = 0; index < m_items.size(); index++)
        {
            bool isNext = next != dict.GetItems().end() && next->first == m_keys[index];
            m_items[index].Write(isNext ? (next++)->second : dict.Get(m_keys[index]), batch, rows, row, written);
        }
        expectCount(dict.GetItems().size(), m_items.size());
    }
    else
    {
        Elements elements = Expect<OpenGymLeafContainer>(value).GetElements();
        expectCount(elements.count, m_count);
        uint64_t size = m_count * m_dtype.size, start = rows * m_offset + row * size;
        if (!written || size <= PIECE || !(elements.dtype == m_dtype))
        {
            Convert(elements, m_dtype, batch + start, m_name);
            return;
        }
        for (uint64_t done = 0, piece; (piece = std::min(PIECE, size - done)); done += piece)
        {
            std::memcpy(batch + start + done, static_cast<const char*>(elements.data) + done, piece);
            __atomic_store_n(written, start + done + piece, __ATOMIC_RELEASE);
        }
    }
}

Ptr<OpenGymDataContainer>
Field::NewContainer() const
{
    if (m_kind == TUPLE)
    {
        auto tuple = CreateObject<OpenGymTupleContainer>();
        for (const Field& item : m_items)
        {
            tuple->Add(item.NewContainer());
        }
        return tuple;
    }
    if (m_kind == DICT)
    {
        auto dict = CreateObject<OpenGymDictContainer>();
        for (std::size_t index = 0; index < m_items.size(); index++)
        {
            dict->Add(m_keys[index], m_items[index].NewContainer());
        }
        return dict;
    }
    if (m_kind == DISCRETE)
    {
        return CreateObject<OpenGymDiscreteContainer>();
    }
    Ptr<OpenGymDataContainer> box;
    WithType(m_dtype, [&](auto zero) {
        box = CreateObject<OpenGymBoxContainer<decltype(zero)>>(StaticCast<OpenGymBoxSpace>(m_space)->GetShape());
    });
    return box;
}

bool
Field::Fill(OpenGymDataContainer& container, const char* record) const
{
    if (container.GetReferenceCount() > 1)
    {
        return false;
    }
    auto field = m_items.begin();
    if (m_kind == TUPLE)
    {
        const auto& items = static_cast<OpenGymTupleContainer&>(container).GetItems();
        return items.size() == m_items.size() &&
               std::all_of(items.begin(), items.end(), [&](auto& item) { return field++->Fill(*item, record); });
    }
    if (m_kind == DICT)
    {
        const auto& items = static_cast<OpenGymDictContainer&>(container).GetItems();
        return items.size() == m_items.size() &&
               std::all_of(items.begin(), items.end(), [&](auto& item) { return field++->Fill(*item.second, record); });
    }
    static_cast<OpenGymLeafContainer&>(container).SetElements({m_dtype, record + m_offset, m_count});
    return true;
}

} // namespace ns3::fastenv
