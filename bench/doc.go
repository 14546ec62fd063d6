// Bench measures gofabric beside C libfabric, UCX, MPICH and plain sockets, in interleaved runs, and prints
// times and ratios as Markdown tables.
//
//	go run ./bench                            # everything
//	go run ./bench -run ^core/ -rounds 15     # the headline rows
//	go run ./bench -list                      # the rows' names
//	go run ./bench -page docs/performance.md  # also rewrite that page's figures and plot
//
// C_PEERS names a conda prefix with libfabric and UCX, and C_FABTESTS the folder of the C fabtests programs.
// A peer that is missing is named and left out. docs/performance.md describes the method.
package main
