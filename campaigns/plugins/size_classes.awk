#!/usr/bin/awk -f
# A clustering plug-in: inputs share a cluster when each feature lies between the same two powers
# of `base`. Unlike those of k-means, these borders stay where they are when inputs are added.
#
#   [model]
#   clustering = { command = "awk -v base=10 -f size_classes.awk" }

function size_class(number) {
    if (number < 0) return "minus" size_class(-number)
    if (number == 0) return "zero"
    # The 1000 makes int() round down, and the 1e-9 keeps an exact power in its own class.
    return int(log(number) / log(base) + 1000 + 1e-9) - 1000
}

BEGIN {
    if (base == "") base = 2
    if (base <= 1) {
        print "base must be above 1" > "/dev/stderr"
        exit 1
    }
    features = ARGV[1] "/features.csv"
    result = ARGV[1] "/result.csv"

    getline header < features
    print "label" > result
    while ((getline line < features) > 0) {
        count = split(line, cells, ",")  # features are numbers, so no cell is quoted
        label = "class"
        for (at = 1; at <= count; at++) label = label " " size_class(cells[at] + 0)
        print label > result
    }
}
