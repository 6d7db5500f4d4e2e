/* The manual's links and examples. docs/architecture.md says how a block is marked. */
#include "api/job/job.h"
#include "formats/file.h"
#include "tests/command/live_run.h"
#include "tests/command/shell.h"

#include <string.h>

static const char PAGES[] = SOURCE_FOLDER "/{README,docs/*}.md"; /* The README comes first. */

typedef struct {
    const char *path;
    const char *folder; /* Where its commands run. */
} Page;

static void check_keys(const Page *page, const char *text) {
    Entry *root = document_parse(test_arena, page->path, text, test_error);
    if (root && strncmp(text, "model:", strlen("model:")) != 0 && !strstr(text, "\nmodel:")) {
        document_set(test_arena, root, "model=model.onnx", test_error);
    }
    CHECK_THAT(root && job_from_document(test_arena, root, test_path("job.yaml"), test_error), "%s", text);
    error_clear(test_error);
}

/* Returns whether it ran anything. */
static bool check_block(const Page *page, const char *opening, const char *text) {
    const char *mark = strchr(opening, ' ') ? strchr(opening, ' ') + 1 : "";
    if (!strncmp(opening, "yaml", strlen("yaml"))) {
        check_keys(page, text);
    }
    if (!strcmp(mark, "plan")) {
        return CHECK_SUCCEEDED(WEFT("plan", test_write_text("planned.yaml", text)));
    }
    if (!strcmp(mark, "test")) {
        CHECK_SUCCEEDED(
            shell_in(page->folder,
                     "test -e job.yaml || cp \"$SOURCE\"/tests/command/stored_run/{job.yaml,data.csv} .\n"
                     "cp '" SMALL_MODEL "' model.onnx"));
        return CHECK_SUCCEEDED(shell_in(page->folder, text));
    }
    if (*mark) {
        CHECK(file_replace(TEXT("%s/%s", page->folder, mark), text, (int64_t)strlen(text), test_error));
    }
    return false;
}

static int check_blocks(const Page *page) {
    static const char FENCE[] = "\n```";
    int ran = 0;
    for (const char *start = strstr(file_text(page->path), FENCE); start;) {
        const char *opening = start + strlen(FENCE);
        const char *text = strchr(opening, '\n');
        const char *end = text ? strstr(text, FENCE) : NULL;
        REQUIRE(end);
        ran += check_block(page, TEXT("%.*s", (int)(text - opening), opening),
                           TEXT("%.*s", (int)(end - text), text + 1));
        start = strstr(end + 1, FENCE);
    }
    return ran;
}

TEST(manual, examples_work) {
    const glob_t *pages = matching_paths(PAGES);
    int ran = 0;
    test_write_text("cluster.json", "{\"weft_cluster\": 1}"); /* Checking a job's keys opens this one file. */
    for (size_t index = 0; index < pages->gl_pathc; index++) {
        const Page page = {.path = pages->gl_pathv[index], .folder = test_path(TEXT("page%zu", index))};
        REQUIRE(folder_create(page.folder, test_error));
        ran += check_blocks(&page);
    }
    CHECK(ran >= 5);
}

TEST(manual, links_lead_to_files_and_the_readme_lists_every_page) {
    const glob_t *pages = matching_paths(PAGES);
    const char *readme = file_text(pages->gl_pathv[0]);
    for (size_t index = 0; index < pages->gl_pathc; index++) {
        const char *page = pages->gl_pathv[index];
        CHECK_THAT(!index || strstr(readme, TEXT("(docs/%s)", basename(page))), "the README lacks %s", page);
        for (const char *link = strstr(file_text(page), "]("); link; link = strstr(link + 1, "](")) {
            const char *target = TEXT("%.*s", (int)strcspn(link + 2, "#)"), link + 2);
            CHECK_THAT(strstr(target, "://") || file_exists(path_beside(test_arena, page, target)),
                       "%s links to %s", page, target);
        }
    }
}
