---@meta
-- The parts of the daemon's types that the plugin reads. A null is nil.

---@class rlctl.Error
---@field message string
---@field hint? string

---@class rlctl.Hello
---@field version string
---@field protocol integer
---@field capabilities string[]

---@class rlctl.Loop
---@field id integer
---@field kind string
---@field state string
---@field phase? string
---@field outcome? string
---@field pause? string
---@field reason? string
---@field next? string
---@field next_action? { command: string, flags: string[] }
---@field branch? string
---@field start? string
---@field head? string
---@field round integer
---@field cost { usd: number, estimated: boolean }
---@field check string
---@field tally { fixes: integer, blocking: integer }
---@field changed boolean
---@field applied boolean
---@field stale boolean
---@field following? boolean
---@field discarded? boolean
---@field seq integer
---@field plan rlctl.Plan

---@class rlctl.Plan
---@field scope? string
---@field max_cost number
---@field in_place? string
---@field warnings string[]
---@field reuse? { fixes_from?: integer, fixes: string[] }
---@field requested string[]
---@field only_requested boolean

---@class rlctl.Result: rlctl.Loop
---@field findings rlctl.Finding[]
---@field left_out { path: string, why: string }[]
---@field notes string[]

---@class rlctl.Delivered: rlctl.Loop
---@field moved boolean
---@field replayed boolean

---@class rlctl.Diff
---@field diff string
---@field files? rlctl.FileStat[]

---@class rlctl.FileStat
---@field path string
---@field added integer
---@field removed integer

---@class rlctl.Finding
---@field id string
---@field title string
---@field body string
---@field file? string
---@field line? integer
---@field severity string
---@field failure_scenario? string
---@field status string
---@field reason string

---@class rlctl.Event
---@field seq integer
---@field loop integer
---@field type string
---@field data any
