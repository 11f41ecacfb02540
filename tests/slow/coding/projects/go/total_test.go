package total

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestTotal(t *testing.T) {
	if diff := cmp.Diff(5, Total(2, 3)); diff != "" {
		t.Fatal(diff)
	}
}
