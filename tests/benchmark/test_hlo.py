from benchmarks.hlo import counts_of

PROGRAM = """HloModule example

%update (whole: f64[1000], row: f64[10], at: s32[]) -> f64[1000] {
  %whole = f64[1000]{0} parameter(0)
  %row = f64[10]{0} parameter(1)
  %at = s32[] parameter(2)
  ROOT %new = f64[1000]{0} dynamic-update-slice(%whole, %row, %at)
}

%step (state: (f64[1000], s32[])) -> (f64[1000], s32[]) {
  %state = (f64[1000]{0}, s32[]) parameter(0)
  %fusion.1 = f64[1000]{0} fusion(%state), kind=kLoop, calls=%update
  ROOT %next = (f64[1000]{0}, s32[]) tuple(%fusion.1, %state)
}

ENTRY %main (x: f32[4,5]) -> f32[4,5] {
  %x = f32[4,5]{1,0} parameter(0)
  %counted = (f64[1000]{0}, s32[]) while(%x), condition=%more, body=%step, backend_config={"known_trip_count":{"n":"7"}}
  %open = (f64[1000]{0}, s32[]) while(%counted), condition=%more, body=%step
  ROOT %y = f32[4,5]{1,0} copy(%x)
}
"""


def test_a_loop_counts_by_its_steps_and_an_update_by_its_own_size():
    assert counts_of(PROGRAM) == {"launches": 9, "open loops": 1, "bytes": 8 * 80 + 80, "float64 bytes": 8 * 80}
