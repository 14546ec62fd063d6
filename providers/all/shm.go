package all

import _ "github.com/go-ofi/gofabric/providers/shm" // registers itself
