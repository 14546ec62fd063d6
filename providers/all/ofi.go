package all

import _ "github.com/go-ofi/gofabric/providers/ofi" // registers itself
