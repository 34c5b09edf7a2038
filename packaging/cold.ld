/* Gathers code that the daemon never runs. The kernel maps 64 KiB around each page that is touched, so scattered among
   the rest all of it would be resident, and one function here that does run costs that much. What a fault on the node
   makes the daemon run must stay out, since a hung disk could not deliver it. */
SECTIONS {
  /* Shared helpers that the patterns below would match. */
  .text.shared : {
    *(.text.*drop_in_place* .text.*$RF$T$u20$as* .text.*copy_from_slice* .text.*7Display3fmt* .text.*5usage*)
    *(.text.*7raw_vec* .text.*MessageOrTitle*)
  }
  .text.rare : {
    /* Backtraces, help, manuals and the other commands. */
    *(.text.*gimli* .text.*addr2line* .text.*backtrace_rs*)
    *(.text.*clap_complete* .text.*clap_mangen* .text.*4roff* .text.*clap_builder*output* .text.*clap_builder5error*)
    *(.text.*miniz_oxide* .text.*flate2* .text.*crc32fast* .text._ZN3tar* .text.*indicatif* .text.*7console* .text.*strsim*)
    *(.text.*nodeready3cli4gate* .text.*nodeready3cli8run_gate* .text.*nodeready3cli4hold* .text.*nodeready3cli7inspect*)
    *(.text.*nodeready3cli4wait* .text.*nodeready3cli8settings* .text.*nodeready4http6client* .text.*nodeready*recording*)
    /* What the libraries bring along. */
    *(.text.*annotate_snippets* .text.*zbus*fdo* .text.*object_server* .text.*zbus7address9transport* .text.*async_process*)
    *libc.a:nss_*.o(.text) *libc.a:nscd_*.o(.text) *libc.a:res_*.o(.text) *libc.a:files-*.o(.text) *libc.a:dns-*.o(.text)
    *libc.a:gconv*.o(.text) *libc.a:strto[df]*_l.o(.text) *libc.a:*wprintf*.o(.text) *libc.a:*time_l.o(.text)
    *(.text._ZN*core..fmt..Debug$GT$3fmt*)
  }
} INSERT AFTER .text;
