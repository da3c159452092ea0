ENTRY(reset)

MEMORY {
  FLASH (rx) : ORIGIN = 0x00000000, LENGTH = 256K
  RAM (rw) : ORIGIN = 0x20000000, LENGTH = 64K
}

SECTIONS {
  .text : { KEEP(*(.vectors)) *(.text .text.* .rodata .rodata.*) } > FLASH
  .ARM.exidx : { *(.ARM.exidx*) } > FLASH
  .data : ALIGN(4) { data_start = .; *(.data .data.*) data_end = .; } > RAM AT > FLASH
  .bss (NOLOAD) : ALIGN(4) { bss_start = .; *(.bss .bss.* COMMON) bss_end = .; } > RAM

  data_in_flash = LOADADDR(.data);
  end = ALIGN(bss_end, 8); /* where the C library's heap begins; the model needs none */
  stack_top = ORIGIN(RAM) + LENGTH(RAM);
}
