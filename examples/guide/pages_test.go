package guide_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/go-ofi/gofabric/internal/testenv"
	"github.com/go-ofi/gofabric/internal/testenv/jobs"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const top = "../.."

var (
	goBlock = regexp.MustCompile("(?s)(?:<!-- from (\\S+) -->\n)?```go\n(.*?)```")
	link    = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
	heading = regexp.MustCompile(`(?m)^#+ (.*)`)
	dropped = regexp.MustCompile(`[^\w -]`) // from a heading, in its anchor
	indent  = regexp.MustCompile(`(?m)^[ \t]+`)
)

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(top, path))
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(text), "\r\n", "\n")
}

func manual(t *testing.T) []string {
	t.Helper()
	pages, err := fs.Glob(os.DirFS(top), "docs/*.md")
	if err != nil || len(pages) == 0 {
		t.Fatalf("no page was found: %v", err)
	}
	return pages
}

// TestGuideShowsRealCode wants each block of Go to name a file, and to be a run of that file's lines.
func TestGuideShowsRealCode(t *testing.T) {
	blocks := 0
	for _, page := range manual(t) {
		for _, match := range goBlock.FindAllStringSubmatch(read(t, page), -1) {
			blocks++
			if source, code := match[1], match[2]; source == "" {
				t.Errorf("%s has a block without a <!-- from FILE --> line:\n%s", page, code)
			} else if !strings.Contains(indent.ReplaceAllString(read(t, source), ""), "\n"+indent.ReplaceAllString(code, "")) {
				t.Errorf("%s shows code that is not in %s:\n%s", page, source, code)
			}
		}
	}
	if blocks == 0 {
		t.Error("no block of code was found")
	}
}

func TestLinks(t *testing.T) {
	for _, page := range append(manual(t), "README.md", "CONTRIBUTING.md") {
		for _, match := range link.FindAllStringSubmatch(goBlock.ReplaceAllString(read(t, page), ""), -1) {
			target, anchor := page, match[2]
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(page), strings.Trim(match[1], "<>"))
			}
			if _, err := os.Stat(filepath.Join(top, target)); err != nil {
				t.Errorf("%s has a dead link: %v", page, err)
			} else if anchor != "" && !slices.Contains(anchors(read(t, target)), anchor) {
				t.Errorf("%s links to #%s, which is no heading of %s", page, anchor, target)
			}
		}
	}
}

func anchors(text string) (all []string) {
	for _, match := range heading.FindAllStringSubmatch(text, -1) {
		all = append(all, strings.ReplaceAll(dropped.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-"))
	}
	return all
}

func TestReadmesProgram(t *testing.T) {
	program := filepath.Join(t.TempDir(), "main.go")
	if err := os.WriteFile(program, []byte(goBlock.FindStringSubmatch(read(t, "README.md"))[2]), 0o600); err != nil {
		t.Fatal(err)
	}
	if out := jobs.Start(t, nil, "go", "run", program).Output(); out != "Hello\n" {
		t.Errorf("it printed %q", out)
	}
}

// TestGuideOnEachProvider runs the examples again, since they take their provider from the environment.
func TestGuideOnEachProvider(t *testing.T) {
	jobs.OnEachProvider(t, func(t *testing.T) {
		if out := jobs.Start(t, nil, jobs.Self(t), "-test.run=^Example", "-test.v").Output(); !strings.Contains(out, "--- PASS: Example_job") {
			t.Errorf("the examples did not run:\n%s", out)
		}
	})
}
