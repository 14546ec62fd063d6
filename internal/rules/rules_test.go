package rules

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/go-ofi/gofabric/internal/testenv"
)

// layers lists the packages from the bottom up. None may depend, even through others, on a later line.
// An internal package that is not named here stands wherever its imports put it.
var layers = [][]string{
	{"internal/progress"},
	{"av", "cq", "eq"},
	{"internal/driver"},
	{"internal/link"},
	{"internal/engine"},
	{"fabric", "providers"},
	{"fabnet", "group"},
	{"fabtests"},
	{"bench", "examples"},
}

var (
	libraryRoots = []string{"fabric", "av", "cq", "eq", "providers", "fabnet", "group"}
	// clients show that the public API is enough.
	clients = []string{"fabnet", "group", "fabtests", "bench", "examples"}
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestImports(t *testing.T) {
	g, err := readGraph(os.DirFS("../.."))
	if err != nil {
		t.Fatal(err)
	}
	if !slices.Contains(g.packages(), "fabric") {
		t.Fatalf("the module's root was not read: found only %v", g.packages())
	}
	for _, v := range violations(g) {
		t.Error(v)
	}
}

func TestEachRuleCanFail(t *testing.T) {
	for _, c := range []struct {
		want    string
		imports map[string]string // by file
	}{
		{"a higher layer", map[string]string{"internal/driver/a.go": module + "internal/link"}},
		{"a higher layer", map[string]string{"cq/a.go": module + "internal/x", "internal/x/a_windows.go": module + "fabric"}},
		{"only through internal/driver", map[string]string{"fabric/a.go": module + "internal/engine"}},
		{"never depend on each other", map[string]string{"fabric/a.go": module + "providers/tcp"}},
		{"never depend on each other", map[string]string{"providers/tcp/a.go": module + "fabric"}},
		{"another provider", map[string]string{"providers/shm/a.go": module + "providers/tcp"}},
		{"x/sys alone", map[string]string{"cq/a.go": module + "internal/x", "internal/x/a.go": "golang.org/x/net/ipv4"}},
		{"internal packages", map[string]string{"providers/shm/a.go": "unsafe"}},
		{"internal packages", map[string]string{"providers/verbs/a.go": "C"}},
		{"public API alone", map[string]string{"fabnet/a.go": module + "internal/fault"}},
		{"public API alone", map[string]string{"group/a_test.go": module + "internal/x", "cq/a.go": module + "internal/x"}},
		{"choice of providers", map[string]string{"fabnet/a.go": module + "providers/all"}},
	} {
		tree := fstest.MapFS{}
		for file, imported := range c.imports {
			tree[file] = &fstest.MapFile{Data: fmt.Appendf(nil, "package p\nimport _ %q\n", imported)}
		}
		g, err := readGraph(tree)
		if err != nil {
			t.Fatal(err)
		}
		if got := violations(g); len(got) != 1 || !strings.Contains(got[0], c.want) {
			t.Errorf("%v: got %q, want one violation that says %q", c.imports, got, c.want)
		}
	}
}

func violations(g graph) []string {
	var found []string
	library := map[string]bool{}
	for _, pkg := range g.packages() {
		chains := g.reach(pkg)
		for _, dependency := range slices.Sorted(maps.Keys(chains)) {
			if under(pkg, libraryRoots...) && !isInternal(pkg) {
				library[dependency] = true
			}
			if rule := dependencyRule(pkg, dependency); rule != "" {
				found = append(found, chains[dependency]+": "+rule)
			}
		}
	}
	for _, e := range g {
		if rule := importRule(e, library); rule != "" {
			found = append(found, fmt.Sprintf("%s imports %s: %s", e.file, e.to, rule))
		}
	}
	return found
}

// dependencyRule returns the rule that pkg breaks by depending on another, if any.
func dependencyRule(pkg, on string) string {
	switch {
	case layer(pkg) >= 0 && layer(on) > layer(pkg):
		return "nothing depends on a higher layer"
	case under(pkg, "fabric") && under(on, "internal/engine", "internal/link"):
		return "fabric reaches the engine only through internal/driver"
	case under(pkg, "fabric") && under(on, "providers"), under(pkg, "providers") && under(on, "fabric"):
		return "fabric and the providers never depend on each other"
	case provider(pkg) != "" && provider(pkg) != "all" && provider(on) != "" && provider(on) != provider(pkg):
		return "only providers/all depends on another provider"
	case under(pkg, "fabnet", "group") && provider(on) != "":
		return "the choice of providers is left to the program"
	}
	return ""
}

// importRule returns the rule that one import breaks, if any. The library is all that its public packages
// depend on; any other internal package is test support.
func importRule(e edge, library map[string]bool) string {
	standard := !e.local && !strings.Contains(strings.Split(e.to, "/")[0], ".")
	switch {
	case (e.to == "unsafe" || e.to == "C") && !isInternal(e.from):
		return "unsafe and cgo stay in internal packages"
	case library[e.from] && !e.test && !e.local && !standard && !under(e.to, "golang.org/x/sys"):
		return "the library depends on the standard library and x/sys alone"
	case under(e.from, clients...) && e.local && under(e.to, "internal") && (library[e.to] || under(e.from, libraryRoots...) && !e.test):
		return "it is built on the public API alone"
	}
	return ""
}

func layer(pkg string) int {
	return slices.IndexFunc(layers, func(line []string) bool { return under(pkg, line...) })
}

// provider returns the name of the provider that pkg is part of, if any.
func provider(pkg string) string {
	rest, ok := strings.CutPrefix(pkg, "providers/")
	name, _, _ := strings.Cut(rest, "/")
	if !ok || name == "internal" {
		return ""
	}
	return name
}
