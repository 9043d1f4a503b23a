-- The start of every script: the keys of one shard, and the check that none is lost.
--
-- A record gets the shard's next number, its "doc", when it is first written. Lua's numbers are doubles,
-- so slots and times stay text here. Each key holds the entry '', so that it exists unless it was lost.

local META = KEYS[1] -- hash: layout, generation, seq, docs, fence and so on
local NOTES = KEYS[2] -- hash: '=' and a key of the state -> its value
local LOOKUP = KEYS[3] -- hash: 'id ', 'key ' or 'slot ' and a value -> docs
local HITS = KEYS[4] -- hash: doc -> JSON, the fields of a hit
local DETAILS = KEYS[5] -- hash: doc -> JSON, the other fields
local VECTORS = KEYS[6] -- hash: doc -> the space (model and size), a blank, then the bytes
local POSTINGS = KEYS[7] -- hash: token and block -> a piece of a bitmap
local TOKENS = KEYS[8] -- sorted by text: every term, and the fields of POSTINGS for all other tokens
local TIMES = KEYS[9] -- sorted by text: a time, an id and a doc
local FEED = KEYS[10] -- sorted set: id -> the seq of its last change
local HASHES, FIXED = 7, 10
local STEM = META:sub(1, -#'meta' - 1)

local call = redis.call
local request = cjson.decode(ARGV[4])
local operations = {}

-- Runs a command with any number of arguments, which `unpack` alone cannot, and joins the replies.
local function call_many(command, key, arguments)
  local replies = {}
  for first = 1, #arguments, 4000 do
    local reply = call(command, key, unpack(arguments, first, math.min(first + 3999, #arguments)))
    if #arguments <= 4000 then return reply end
    if type(reply) == 'table' then
      for at = 1, #reply do replies[first + at - 1] = reply[at] end
    end
  end
  return replies
end

local function prefixed(prefix, texts)
  local fields = {}
  for at, text in ipairs(texts) do fields[at] = prefix .. text end
  return fields
end

local function look_up(kind, values, docs)
  for _, listed in ipairs(call_many('HMGET', LOOKUP, prefixed(kind, values))) do
    if listed then
      for doc in listed:gmatch('%d+') do docs[#docs + 1] = doc end
    end
  end
  return docs
end

local function time_entry(time, id, doc)
  return time .. id .. '\0' .. struct.pack('>I4', doc)
end

local function doc_of(entry)
  return (struct.unpack('>I4', entry, #entry - 3))
end

-- The spaces (a model and a size) that should have a vector set, as the keys of a table.
local function vector_sets()
  return cjson.decode(call('HGET', META, 'vector_sets') or '{}')
end

-- False if a key is missing, or the shard was created anew, or it is back before a seq that the client has seen.
local function intact(generation, seen)
  local meta = call('HMGET', META, 'generation', 'seq')
  if meta[1] ~= generation or tonumber(meta[2]) < tonumber(seen) then return false end
  for name in pairs(vector_sets()) do
    if call('EXISTS', STEM .. 'vectors:' .. name) == 0 then return false end
  end
  return call('EXISTS', unpack(KEYS, 1, FIXED)) == FIXED
end

-- The reply is the shard's seq, then what the operation returns: JSON, and perhaps the bytes of vectors.
local function run()
  if not intact(ARGV[1], ARGV[2]) then return redis.error_reply('LOST keys') end
  local reply, data = operations[ARGV[3]]()
  if type(reply) == 'table' then return reply end
  return { call('HGET', META, 'seq'), reply or 'null', data }
end
