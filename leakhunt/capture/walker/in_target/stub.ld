/* A flat image. Its header tells leakhunt where things are; image.py reads it. */
SECTIONS {
    . = 0;
    .text : {
        LONG(launch) LONG(run_helper) LONG(target) LONG(import_names) LONG(fault_limit) LONG(globals_end)
        *(.text .text.* .rodata .rodata.*)
        . = ALIGN(8);
        target = .;
        . += 512;
        QUAD(0)
    }
    /* Globals are read-only zeroes in the target. Only the clone makes its copy of them writable. */
    . = ALIGN(CONSTANT(MAXPAGESIZE));
    globals_start = .;
    .bss (NOLOAD) : { *(.bss .bss.* COMMON) }
    . = ALIGN(CONSTANT(MAXPAGESIZE));
    globals_end = .;
    .data : { *(.data .data.* .got .got.*) }
    ASSERT(SIZEOF(.data) == 0, "the stub can have no initialised globals and no tables of pointers")
    /DISCARD/ : { *(.note* .comment .eh_frame*) }
}
