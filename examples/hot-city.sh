#!/usr/bin/env bash
# A city goes hot: `watch` names it, `plan` fixes it, and `migrate` applies the fix while events flow.
#
#   examples/hot-city.sh [PREFIX]
#
# PREFIX starts the topics' addresses, as in kafka://127.0.0.1:19092/demo-. By default they are
# directories in a temporary folder. $GEOSHARD names the command, if it is not on the path.
set -euo pipefail

geoshard=${GEOSHARD:-geoshard}
towns=$(dirname "$0")/towns.geojsonl
work=$(mktemp -d)
trap 'kill $(jobs -p) 2>/dev/null || true; wait; rm -r "$work"' EXIT
old=${1:-$work/}events
new=$old-2

say() { printf '\n== %s\n' "$1"; }

# Usage: events FIRST COUNT SHARE. Numbered events in random towns, with SHARE of them in Zurich.
events() {
    awk -v first="$1" -v count="$2" -v share="$3" '
        match($0, /"coordinates": *\[[^]]*\]/) { town[towns++] = substr($0, RSTART, RLENGTH) }
        END {
            srand(first)
            for (n = first; n < first + count; n++) {
                place = town[int(rand() * towns)]
                if (rand() < share)
                    place = sprintf("\"coordinates\":[%.4f,%.4f]", 8.52 + rand() / 25, 47.36 + rand() / 40)
                printf "{\"type\":\"Feature\",\"properties\":{\"n\":%d},\"geometry\":{\"type\":\"Point\",%s}}\n", n, place
            }
        }' "$towns"
}

delivered() { until (($(wc -l <"$work/delivered") >= $1)); do sleep 0.1; done; }

say "A plan that suits the world's towns, one producer and one consumer"
"$geoshard" plan "$towns" --partitions 8 --ranges-per-partition 1 -o "$work/old.json" | sed -n 1,7p
"$geoshard" produce - --to "$old" --plan "$work/old.json" </dev/null
mkfifo "$work/input"
"$geoshard" consume "$old" --group mapper >"$work/delivered" &
"$geoshard" produce - --to "$old" <"$work/input" &
exec 3>"$work/input"
events 0 10000 0 >&3
delivered 10000

say "Zurich goes hot"
events 10000 40000 0.4 >&3
delivered 50000
sleep 2
"$geoshard" watch "$old" --group mapper --once

say "A new plan from the newest events, which moves as little as it can"
"$geoshard" plan "$old" --last 35000 --from "$old" -o "$work/new.json" | sed -n 1,9p

say "The migration, with the same producer and consumer still running"
"$geoshard" migrate start "$old" --to "$new" --plan "$work/new.json"
events 50000 10000 0.4 >&3
delivered 60000
until "$geoshard" migrate finish "$old" 2>/dev/null; do sleep 0.5; done
events 60000 30000 0.4 >&3
delivered 90000
sleep 2
"$geoshard" migrate status "$old"

say "The load is even again"
"$geoshard" watch "$old" --group mapper --once

say "Sent 90000 events. Delivered $(wc -l <"$work/delivered" | xargs), of which $(sort -u "$work/delivered" | wc -l | xargs) are distinct."
