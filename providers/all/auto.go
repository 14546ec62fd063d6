package all

import _ "github.com/go-ofi/gofabric/providers/auto" // registers itself
