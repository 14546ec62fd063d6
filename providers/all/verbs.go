package all

import _ "github.com/go-ofi/gofabric/providers/verbs" // registers itself
