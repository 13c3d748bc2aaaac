cmake_minimum_required(VERSION 3.13)
project({{ p }} C)

add_library({{ p }}_net STATIC {{ p }}.c{{ " %s_vision.c" % p if reading }})
{% if then %}
target_sources({{ p }}_net PRIVATE {{ p }}_pipeline.c then/{{ p }}_then.c then/{{ p }}_then_vision.c)
{% endif %}
set_target_properties({{ p }}_net PROPERTIES C_STANDARD 99 POSITION_INDEPENDENT_CODE ON)
target_compile_options({{ p }}_net PRIVATE -O2)
target_include_directories({{ p }}_net INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
if(NOT WIN32)
    target_link_libraries({{ p }}_net PUBLIC ${CMAKE_DL_LIBS} m)
endif()

# Within another project, only the library is built.
if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
    add_executable(run run.c)
    target_link_libraries(run {{ p }}_net)
    set_target_properties(run PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
endif()
