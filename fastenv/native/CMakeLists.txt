# fastenv's module for an ns-3 source tree. `fastenv ns3 install` replaces this file.
build_lib(
  LIBNAME ai
  SOURCE_FILES ai/module.cc
  HEADER_FILES
    include/ns3/container.h
    include/ns3/ns3-ai-gym-env.h
    include/ns3/ns3-ai-gym-interface.h
    include/ns3/spaces.h
  LIBRARIES_TO_LINK ${libcore} ${CMAKE_DL_LIBS}
)

# Programs link ns-3's core ahead of this module, so only a definition in the program itself replaces the core's.
target_sources(${libai} INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/ai/run_number.cc>)
