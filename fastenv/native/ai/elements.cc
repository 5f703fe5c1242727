#include "elements.h"

#include "failure.h"

#include <cmath>
#include <cstring>
#include <iomanip>
#include <limits>

namespace ns3::fastenv
{
namespace
{

/// A floating type may round a value. An integer type must hold it exactly.
template <typename To, typename From>
bool
Holds(From value)
{
    using Limits = std::numeric_limits<To>;
    if constexpr (std::is_floating_point_v<To>)
    {
        return std::is_integral_v<From> || std::isfinite(static_cast<To>(value)) || !std::isfinite(value);
    }
    else if constexpr (std::is_floating_point_v<From>)
    {
        constexpr From past = From(2) * static_cast<From>(Limits::max() / 2 + 1);
        return value >= static_cast<From>(Limits::min()) && value < past && static_cast<To>(value) == value;
    }
    else
    {
        __extension__ __int128 wide = value;
        return wide >= Limits::min() && wide <= Limits::max();
    }
}

[[noreturn]] __attribute__((noinline)) void
Refuse(const std::string& what, long double value, std::size_t index, Dtype dtype)
{
    std::string name;
    WithType(dtype, [&](auto zero) { name = TypeNameGet<decltype(zero)>(); });
    Fail(what, " has ", std::setprecision(20), value, " at element ", index, ", which ", name, " cannot hold: use a type that can");
}

} // namespace

void
Convert(const Elements& from, Dtype dtype, void* to, const std::string& what)
{
    if (from.dtype == dtype)
    {
        std::memcpy(to, from.data, from.count * dtype.size);
        return;
    }
    WithType(from.dtype, [&](auto source) {
        auto values = static_cast<const decltype(source)*>(from.data);
        WithType(dtype, [values, to, dtype, count = from.count, &what](auto target) {
            using To = decltype(target);
            for (std::size_t index = 0; index < count; index++)
            {
                if (!Holds<To>(values[index]))
                {
                    Refuse(what, values[index], index, dtype);
                }
                static_cast<To*>(to)[index] = static_cast<To>(values[index]);
            }
        });
    });
}

void
Print(const Elements& elements, std::ostream& where)
{
    where << '[';
    WithType(elements.dtype, [&](auto zero) {
        for (std::size_t index = 0; index < elements.count; index++)
        {
            where << (index ? ", " : "") << +static_cast<const decltype(zero)*>(elements.data)[index];
        }
    });
    where << ']';
}

} // namespace ns3::fastenv
