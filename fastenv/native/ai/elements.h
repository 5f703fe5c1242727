#ifndef FASTENV_ELEMENTS_H
#define FASTENV_ELEMENTS_H

#include <ns3/container.h>

namespace ns3::fastenv
{

/// Call `visit` with a zero of each element type, until it returns true.
template <typename Visit>
bool
AnyType(Visit visit)
{
    return visit(float()) || visit(uint32_t()) || visit(int32_t()) || visit(int64_t()) || visit(uint64_t()) ||
           visit(double()) || visit(uint8_t()) || visit(int8_t()) || visit(uint16_t()) || visit(int16_t()) ||
           visit(bool()) || visit(0.0L);
}

/// Call `visit` with a zero of this element type.
template <typename Visit>
void
WithType(Dtype dtype, Visit visit)
{
    AnyType([&](auto zero) { return dtype == Dtype::Of<decltype(zero)>() && (visit(zero), true); });
}

} // namespace ns3::fastenv

#endif
