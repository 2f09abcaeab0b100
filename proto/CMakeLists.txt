add_library(proto STATIC bytes.c cpace.c derive.c handshake.c link.c pairing.c peer.c
                         recovery.c seal.c session.c state_file.c typed.c wire.c)
target_link_libraries(proto PUBLIC PkgConfig::SODIUM)
