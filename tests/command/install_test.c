/* What `cmake --install` leaves works from anywhere, and its parts agree with one another. */
#include "tests/command/live_run.h"
#include "tests/command/shell.h"

#include <string.h>

#ifdef __SANITIZE_ADDRESS__
#define FLAGS "export CFLAGS=-fsanitize=address,undefined\n"
#else
#define FLAGS "export CFLAGS=\n"
#endif

/* Moved afterwards, so that nothing can depend on the prefix. The component keeps a user's manifest as it is.
 */
static void install(void) {
    REQUIRE(
        CHECK_SUCCEEDED(shell("cmake --install \"$BUILD\" --component Unspecified --prefix \"$PWD/first\"\n"
                              "mv first prefix")));
}

TEST(install, gives_a_command_and_a_library_that_train) {
    install();
    live_job();
    CHECK_SUCCEEDED(shell("prefix/bin/weft train job.yaml --set train.output=by_command\n"
                          "ldd prefix/bin/weft | grep -F \"$(pwd -P)/prefix\"\n"
                          "prefix/bin/weft plan prefix/share/weft/examples/reshape/regrouped-weight.yaml"));
    CHECK_SUCCEEDED(shell(
        FLAGS "export PKG_CONFIG_PATH=$(dirname \"$(find \"$PWD/prefix\" -name weft.pc)\")\n"
              "cc $CFLAGS prefix/share/weft/examples/project/trainer.c $(pkg-config --cflags --libs weft)\n"
              "./a.out job.yaml train.output=by_pkg_config"));
    CHECK_SUCCEEDED(
        shell(FLAGS "cmake -S prefix/share/weft/examples/project -B own -DCMAKE_PREFIX_PATH=\"$PWD/prefix\"\n"
                    "cmake --build own && own/trainer job.yaml train.output=by_cmake"));
    CHECK_SUCCEEDED(
        shell("cmp by_{command,pkg_config}/model.safetensors; cmp by_{command,cmake}/model.safetensors"));
}

TEST(install, keeps_to_the_openmp_build_of_openblas_where_there_is_one) {
    install();
    CHECK_SUCCEEDED(shell("folder=/usr/lib/$(cc -print-multiarch)/openblas-openmp\n"
                          "test ! -d \"$folder/pkgconfig\" || ldd prefix/bin/weft | grep -F \"$folder/\""));
}

TEST(install, exports_what_the_headers_declare_and_nothing_else) {
    CHECK_SUCCEEDED(
        shell("cc -E -I\"$SOURCE/api/include\" \"$SOURCE/api/include/weft/weft.h\" | tr -d '\\n' |\n"
              "    grep -oP 'visibility\\(\"default\"\\)[^;]*?\\Kweft_\\w+' | sort > declared\n"
              "nm --dynamic --defined-only --format=just-symbols \"$BUILD/libweft.so.0\" | sort > exported\n"
              "grep weft_job_train declared; diff declared exported"));
}

TEST(install, has_a_man_page_and_completion_that_follow_the_help) {
    install();
    const char *complete =
        "source prefix/share/bash-completion/completions/weft\n"
        "offer() { COMP_WORDS=(weft \"$@\"); COMP_CWORD=$#\n"
        "  _weft weft \"${COMP_WORDS[-1]}\" \"${COMP_WORDS[-2]}\" || true; echo \"${COMPREPLY[*]}\"; }\n";
    const Outcome offers =
        shell(TEXT("%s offer in; offer plan job.yaml --h; offer train --h; offer train --progress l;"
                   "offer train jo",
                   complete));
    CHECK_THAT(!strcmp(offers.out, "init inspect\n--html --help\n--hostfile --help\nlive lines\n\n"), "%s%s",
               offers.out, offers.errors);
    CHECK_SUCCEEDED(
        shell(TEXT("%s tr -d '\\\\' < prefix/share/man/man1/weft.1 > page\n"
                   "for word in $(offer '') $(offer -); do grep -qwe \"$word\" page || { echo \"$word\"; "
                   "exit 1; }; done\n"
                   "for name in $(offer ''); do weft \"$name\" --help | grep \"^  weft $name \"; done",
                   complete)));
}
