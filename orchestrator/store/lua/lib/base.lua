-- Every script is these library files followed by its own. KEYS[1] is the prefix of all keys, ARGV[1] is the
-- request as JSON, ARGV[2] is how far a test has moved the clock, and further arguments are payloads, which Lua stores
-- and returns but never decodes.
--
-- A lane is one thread of control: a run's main sequence, or one branch of a fork. A ref is "<run>~<lane>".
--
--   format               string  the newest stored format that has been written here
--   catalog              hash    generation; <kind>:<name> -> editions; source:<digest> -> document
--   run:<run>            hash    all of a run and its child runs; fields.py names the fields
--   live:<run>           zset    lanes that have not ended, in text order, so a fork's descendants are a range
--   stopped:<run>        zset    "<fork>!<index>" of each branch that a retry would revive
--   runs                 zset    run -> start time; also runs:status:<status> and runs:name:<name>
--   run-names            hash    run -> the names that it is listed under
--   expiring             zset    finished run -> when it is deleted
--   reaping              set     runs with cancelled lanes still to be marked
--   timers               zset    ref -> when to wake or interrupt it
--   ready:<route>        zset    ref -> when its message was sent, plus the back-off once it was resent
--   routes               hash    route -> the state of its probe
--   workers              zset    worker -> last heartbeat
--   profiles             hash    worker -> its name, queues, slots and tasks
--   known-tasks          hash    task name -> its route and when a worker last had it
--   claims:<worker>      hash    holder -> the ref that it runs, and the gate that it passed
--   suspects:<worker>    zset    holder of a suspect lane -> how many steps its worker may run meanwhile
--   pulse                hash    the fleet's last heartbeat, and until when nobody may be declared dead
--   gate:<part>:<name>   a fleet-wide limit: waiting (zset), granted (set), running (set), starts (zset)
--   gate-timers          zset    gate -> when its rate allows another start

local FORMAT = 2
local BATCH = 256 -- the most lanes that one call touches in one loop, which keeps every call short
local PAYLOADS = 3 -- the index of the first
local LATEST = 99999999999999 -- of times; cjson writes a longer number as a float

local prefix = KEYS[1]
local call = cjson.decode(ARGV[1])

local stored_format = tonumber(redis.call('GET', prefix .. 'format'))
if stored_format and stored_format > FORMAT then
  return redis.error_reply('NEWERFORMAT ' .. stored_format)
end

local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000) + ARGV[2]

local Lanes, Deaths, Gates, Forks, Runs = {}, {}, {}, {}, {}
local reply = { now = now }

local function run_key(run)
  return prefix .. 'run:' .. run
end

local function split_ref(ref)
  return string.match(ref, '^([^~]+)~([^\n]+)')
end

-- A branch's lane is "<fork>.<index>", and a fork's place is "<lane>.<step>".
local function parent_of(place)
  return string.match(place, '^(.+)%.[^.]+$')
end

local function worker_of(holder)
  return string.match(holder, '^%S+')
end

local function clamped(time)
  return time and math.min(time, LATEST)
end

local function append(list, value)
  list = list or {}
  list[#list + 1] = value
  return list
end

-- Stores `count` field and value pairs from ARGV[first], and returns the index after them.
local function write_pairs(key, first, count)
  local last = first + 2 * count - 1
  for from = first, last, 2000 do -- unpack is bounded by Lua's stack
    redis.call('HSET', key, unpack(ARGV, from, math.min(from + 1999, last)))
  end
  return last + 1
end

-- Called as a run or a definition is written, which is when an older release could begin to misread.
local function raise_format()
  if stored_format ~= FORMAT then redis.call('SET', prefix .. 'format', FORMAT) end
end

local function answer(...)
  return { cjson.encode(reply), ... }
end
