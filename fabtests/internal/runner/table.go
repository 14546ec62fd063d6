package runner

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"text/tabwriter"

	"github.com/go-ofi/gofabric/fabtests/internal/cli"
)

// setUpRow has the failures that kept a provider from being tested at all.
const setUpRow = "set-up"

// table is the results, by provider and by test or group of cases.
type table struct {
	providers, rows []string
	eachCase        bool

	mu       sync.Mutex
	cells    map[[2]string]tally
	failures []string
}

type tally struct{ ran, failed int }

func newTable(providers []string, eachCase bool) *table {
	return &table{providers: providers, eachCase: eachCase, cells: make(map[[2]string]tally)}
}

// addRow returns the row of a test, and adds it if it is new.
func (t *table) addRow(test string) string {
	if !t.eachCase {
		test, _, _ = strings.Cut(test, "/")
	}
	if !slices.Contains(t.rows, test) {
		t.rows = append(t.rows, test)
	}
	return test
}

func (t *table) record(provider, test, variant string, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	key := [2]string{provider, t.addRow(test)}
	cell := t.cells[key]
	cell.ran++
	if err != nil {
		cell.failed++
		t.failures = append(t.failures, fmt.Sprintf("FAIL %s\n%v", strings.TrimSpace(provider+" "+test+" "+variant), err))
	}
	t.cells[key] = cell
}

func (c tally) String() string {
	switch {
	case c.ran == 0:
		return "n/a"
	case c.ran == 1 && c.failed == 0:
		return "ok"
	case c.ran == 1:
		return "FAIL"
	case c.failed == 0:
		return fmt.Sprintf("ok (%d)", c.ran)
	}
	return fmt.Sprintf("FAIL (%d of %d)", c.failed, c.ran)
}

// print writes the failures and then the table, and returns the verdict.
func (t *table) print(out io.Writer) error {
	slices.Sort(t.failures)
	for _, failure := range t.failures {
		indent := ""
		for text := range strings.SplitSeq(failure, "\n") {
			fmt.Fprintln(out, indent+cli.Printable(strings.NewReplacer("\t", "  ", "\u00a0", " ").Replace(text)))
			indent = "    "
		}
		fmt.Fprintln(out)
	}
	w := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	fmt.Fprintf(w, "test\t%s\n", strings.Join(t.providers, "\t"))
	ran := 0
	for _, row := range t.rows {
		fmt.Fprint(w, row)
		for _, provider := range t.providers {
			cell := t.cells[[2]string{provider, row}]
			ran += cell.ran
			fmt.Fprintf(w, "\t%v", cell)
		}
		fmt.Fprintln(w)
	}
	fmt.Fprintf(w, "\n%d passed, %d failed. n/a: the provider does not declare what the test needs.\n", ran-len(t.failures), len(t.failures))
	switch err := w.Flush(); {
	case len(t.failures) > 0:
		return fmt.Errorf("%d of %d tests failed", len(t.failures), ran)
	case ran == 0:
		return errors.New("no test applies")
	default:
		return err
	}
}
