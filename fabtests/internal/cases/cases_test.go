package cases

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/go-ofi/gofabric/fabtests/internal/stage"
	"github.com/go-ofi/gofabric/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestCasesAreComplete(t *testing.T) {
	seen := make(map[string]bool)
	for _, c := range All() {
		if seen[c.Name] || strings.Count(c.Name, "/") != 1 || !strings.HasSuffix(c.Rule, ".") || len(c.Types) == 0 {
			t.Errorf("%q needs a name of its own in a group, a rule and a type of endpoint", c.Name)
		}
		seen[c.Name] = true
	}
}

func page(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// cited returns the names of cases in text, without those that this system does not have.
func cited(text string) (names []string) {
	for _, match := range regexp.MustCompile("`(([a-z-]{2,})/[a-z-]+)`").FindAllStringSubmatch(text, -1) {
		switch group := match[2]; {
		case group == "log", group == "internal":
		case len(silenceCases) == 0 && (group == "silence" || group == "stopped" || group == "system"):
		default:
			names = append(names, match[1])
		}
	}
	return names
}

func TestDocsCiteRealCases(t *testing.T) {
	for _, name := range cited(page(t, "libfabric.md")) {
		if !slices.ContainsFunc(All(), func(c stage.Case) bool { return c.Name == name }) {
			t.Errorf("the docs cite %q, which is no case", name)
		}
	}
}
