//go:build !unix

package cases

import "github.com/go-ofi/gofabric/fabtests/internal/stage"

// These need SIGSTOP, mmap and getrusage.
var silenceCases, stoppedCases, systemCases []stage.Case
