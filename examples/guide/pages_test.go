package guide_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/go-ofi/gofabric/internal/testenv"
	"github.com/go-ofi/gofabric/internal/testenv/jobs"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const top = "../.."

var (
	goBlock = regexp.MustCompile("(?s)(?:<!-- from (\\S+) -->\n)?```go\n(.*?)```")
	link    = regexp.MustCompile(`\]\(([^):#]+)(?:#[^)]*)?\)`)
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

// TestGuideShowsRealCode wants each block of Go to name a file, and to be a run of that file's lines.
func TestGuideShowsRealCode(t *testing.T) {
	blocks := 0
	for _, page := range []string{"docs/guide.md", "docs/fabnet.md", "docs/group.md"} {
		text := read(t, page)
		for _, match := range goBlock.FindAllStringSubmatch(text, -1) {
			blocks++
			if source, code := match[1], match[2]; source == "" {
				t.Errorf("%s has a block without a <!-- from FILE --> line:\n%s", page, code)
			} else if !strings.Contains(indent.ReplaceAllString(read(t, source), ""), "\n"+indent.ReplaceAllString(code, "")) {
				t.Errorf("%s shows code that is not in %s:\n%s", page, source, code)
			}
		}
		for _, match := range link.FindAllStringSubmatch(text, -1) {
			if _, err := os.Stat(filepath.Join(top, "docs", match[1])); err != nil {
				t.Errorf("%s has a dead link: %v", page, err)
			}
		}
	}
	if blocks == 0 {
		t.Error("no block of code was found")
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
