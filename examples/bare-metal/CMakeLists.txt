cmake_minimum_required(VERSION 3.20)
project(firmware C)

find_package(qgen REQUIRED)
qgen_add_model(fashion MODEL ../fashion/model.onnx RECORD ../fashion/record.txt TARGET cortex-m4)
target_compile_definitions(fashion PRIVATE FASHION_HOOKS)

add_executable(firmware.elf main.c startup.c step_timer.c)
target_link_libraries(firmware.elf PRIVATE fashion)
target_link_options(firmware.elf PRIVATE
  -T${CMAKE_CURRENT_SOURCE_DIR}/mps2-an386.ld -nostartfiles --specs=rdimon.specs -Wl,--gc-sections)

add_custom_target(run
  COMMAND qemu-system-arm -M mps2-an386 -display none -monitor none -serial none -nic none -semihosting
          -kernel $<TARGET_FILE:firmware.elf>
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/../fashion
  VERBATIM)
