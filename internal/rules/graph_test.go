package rules

import (
	"go/parser"
	"go/token"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
)

const module = "github.com/go-ofi/gofabric/"

// An edge is one import in one file. Packages of the module go by their folder.
type edge struct {
	file, from, to string
	local, test    bool
}

// A graph has the imports of all the module's files, whatever their build constraints.
type graph []edge

func readGraph(tree fs.FS) (graph, error) {
	var g graph
	err := fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || name == ".":
			return err
		case entry.IsDir() && outsideModule(tree, name):
			return fs.SkipDir
		case entry.IsDir() || path.Ext(name) != ".go":
			return nil
		}
		edges, err := readImports(tree, name)
		g = append(g, edges...)
		return err
	})
	return g, err
}

func outsideModule(tree fs.FS, dir string) bool {
	_, err := fs.Stat(tree, path.Join(dir, "go.mod"))
	base := path.Base(dir)
	return err == nil || base == "testdata" || base[0] == '.' || base[0] == '_'
}

func readImports(tree fs.FS, name string) ([]edge, error) {
	source, err := fs.ReadFile(tree, name)
	if err != nil {
		return nil, err
	}
	file, err := parser.ParseFile(token.NewFileSet(), name, source, parser.ImportsOnly)
	if err != nil {
		return nil, err
	}
	var edges []edge
	for _, spec := range file.Imports {
		imported, err := strconv.Unquote(spec.Path.Value)
		if err != nil {
			return nil, err
		}
		to, local := strings.CutPrefix(imported, module)
		edges = append(edges, edge{file: name, from: path.Dir(name), to: to, local: local, test: strings.HasSuffix(name, "_test.go")})
	}
	return edges, nil
}

// packages lists those that import anything.
func (g graph) packages() []string {
	set := map[string]bool{}
	for _, e := range g {
		set[e.from] = true
	}
	return slices.Sorted(maps.Keys(set))
}

// reach returns the packages of the module that root's own code depends on, each with a chain of imports
// that leads to it.
func (g graph) reach(root string) map[string]string {
	chains := map[string]string{root: root}
	for queue := []string{root}; len(queue) > 0; queue = queue[1:] {
		for _, e := range g {
			if e.from == queue[0] && e.local && !e.test && chains[e.to] == "" {
				chains[e.to] = chains[e.from] + " -> " + e.to
				queue = append(queue, e.to)
			}
		}
	}
	return chains
}

// under reports whether pkg is one of the folders, or inside one.
func under(pkg string, folders ...string) bool {
	return slices.ContainsFunc(folders, func(f string) bool { return pkg == f || strings.HasPrefix(pkg, f+"/") })
}

func isInternal(pkg string) bool { return slices.Contains(strings.Split(pkg, "/"), "internal") }
