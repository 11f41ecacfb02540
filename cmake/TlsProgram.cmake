# The program that speaks TLS, from src/tls. Linking OpenSSL would slow every start of fumehood, so
# it is a program apart, which is embedded as tls/program; see src/egress/helper.h.
file(GLOB tls_sources CONFIGURE_DEPENDS src/tls/*.c)
add_executable(fumehood-tls ${tls_sources} src/cli/no_nss.c)
target_compile_definitions(fumehood-tls PRIVATE OPENSSL_API_COMPAT=30000 OPENSSL_NO_DEPRECATED)
target_link_libraries(fumehood-tls PRIVATE fumehood_lower)
target_link_options(fumehood-tls PRIVATE $<$<AND:$<CONFIG:Release>,$<NOT:$<BOOL:${FUMEHOOD_SANITIZE}>>>:-s>)
if(link_tls_statically)
  target_link_libraries(fumehood-tls PRIVATE ${ssl_STATIC} ${crypto_STATIC})
  # OpenSSL names two more, which src/tls/no_modules.c replaces.
  target_link_options(fumehood-tls PRIVATE ${static_link_options} LINKER:--wrap=dlopen
                      LINKER:--wrap=gethostbyname)
else()
  target_link_libraries(fumehood-tls PRIVATE ${ssl_SHARED} ${crypto_SHARED})
  target_link_options(fumehood-tls PRIVATE -pie)
endif()
