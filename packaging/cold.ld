/* Gathers code that a daemon rarely or never runs. The kernel maps 64 KiB around each page that is touched, so
   scattered among the rest all of it would be resident. A pattern that is wrong costs memory and nothing else. */
SECTIONS {
  .text.rare : {
    *(.text.unlikely .text.unlikely.* .text.*Debug*3fmt* .text.*5Error*6source* .text.*error..Error*)
    /* Backtraces, help, manuals and the other commands. */
    *(.text.*gimli* .text.*addr2line* .text.*rustc_demangle* .text.*backtrace*)
    *(.text.*clap_complete* .text.*clap_mangen* .text.*4roff* .text.*clap_builder*output* .text.*clap_builder*error*)
    *(.text.*miniz_oxide* .text.*flate2* .text._ZN3tar* .text.*indicatif* .text.*7console* .text.*strsim*)
    *(.text.*nodeready3cli4gate* .text.*nodeready3cli7inspect* .text.*nodeready3cli4wait* .text.*nodeready*recording*)
    /* What the libraries bring along. */
    *(.text.*annotate_snippets* .text.*message_formatters* .text.*data_encoding* .text.*tls12* .text.*3ech*)
    *(.text.*zbus*fdo* .text.*object_server* .text.*stable9quicksort* .text.*stable5drift4sort* .text.*9smallsort*)
    *libc.a:*printf*.o(.text) *libc.a:*scanf*.o(.text) *libc.a:strto*_l.o(.text) *libc.a:*conv*.o(.text)
    *libc.a:dl-*.o(.text) *libc.a:*nss*.o(.text) *libc.a:*res*_*.o(.text) *libc.a:files-*.o(.text) *libc.a:dns-*.o(.text)
    *libc.a:w*.o(.text .text.*) *libc.a:*casecmp*.o(.text .text.*) *libc.a:getaddrinfo.o(.text) *libc.a:*time_l.o(.text)
  }
} INSERT AFTER .text;
