-- The inverted index: for each token, a bitmap of the docs that hold it.
--
-- A bitmap is cut into blocks of 2,048 docs. Only the span of a block that has bits is stored, after one
-- byte that says where it starts. So a rare token costs a few bytes, and a write touches little.
--
-- A token is a term, or starts with a space: then comes '*' (every record), ':' and a label, '~' and a
-- vector space, or the number of digits and the start of a time. A time is 'c' (created) or 'e' (ends),
-- then 16 hexadecimal digits.

local BLOCK_BYTES = 256
local BLOCK = BLOCK_BYTES * 8
local EVERY, LABEL, VECTOR = ' *', ' :', ' ~'
local PERIODS = { 6, 7, 8 } -- the characters of a time that stand for 203 days, 13 days and 19 hours
local ZEROS = ('\0'):rep(BLOCK_BYTES)
local band, bxor, rshift = bit.band, bit.bxor, bit.rshift

local function period(time, length)
  return ' ' .. length .. time:sub(1, length)
end

-- The byte of a bitmap that holds a doc, from 1, and the doc's bit in it.
local function place(doc)
  return rshift(doc, 3) + 1, rshift(128, band(doc, 7))
end

-- A piece with some bits flipped, or nil if none is left. `masks` maps bytes, from `low` to `high`, to bits.
local function flipped(piece, masks)
  local low, high = masks.low, masks.high
  local start, span = low - 1, ''
  if piece then start, span = piece:byte(), piece:sub(2) end
  if low <= start then start, span = low - 1, ZEROS:sub(low, start) .. span end
  local bytes = { span:byte(low - start, high - start) }
  for at = 1, high - low + 1 do
    local mask = masks[low + at - 1]
    bytes[at] = mask and bxor(bytes[at] or 0, mask) or bytes[at] or 0
  end
  span = span:sub(1, low - start - 1) .. ZEROS:sub(start + #span + 1, low - 1) .. string.char(unpack(bytes))
    .. span:sub(high - start + 1)
  local first = span:find('[^%z]')
  if not first then return nil end
  if first > 1 or span:byte(-1) == 0 then span = span:match('.*[^%z]', first) end
  return string.char(start + first - 1) .. span
end

local flips = {}

-- Adds a doc to the tokens that lack it, and takes it from those that have it, once `save_flips` is called.
local function flip(doc, tokens)
  local block, at, mask = math.floor(doc / BLOCK), place(doc % BLOCK)
  flips[block] = flips[block] or {}
  local pending = flips[block]
  for token in pairs(tokens) do
    local masks = pending[token]
    if masks then
      masks[at] = bxor(masks[at] or 0, mask)
      if at > masks.high then masks.high = at elseif at < masks.low then masks.low = at end
    else
      pending[token] = { [at] = mask, low = at, high = at }
    end
  end
end

local suffixes

-- The ends of a token's fields in POSTINGS, one for each block.
local function blocks()
  if not suffixes then
    suffixes = {}
    for block = 0, call('HGET', META, 'docs') / BLOCK do suffixes[block + 1] = string.format(' %d', block) end
  end
  return suffixes
end

local function is_held(term)
  for _, suffix in ipairs(blocks()) do
    if call('HEXISTS', POSTINGS, term .. suffix) == 1 then return true end
  end
end

local function save_flips()
  local fields, tokens, edits = {}, {}, {}
  for block, pending in pairs(flips) do
    local suffix = ' ' .. block
    for token, masks in pairs(pending) do
      local at = #fields + 1
      fields[at], tokens[at], edits[at] = token .. suffix, token, masks
    end
  end
  local changed, emptied, listed, unlisted = {}, {}, {}, {}
  for at, old in ipairs(call_many('HMGET', POSTINGS, fields)) do
    local field, new = fields[at], flipped(old, edits[at])
    local entry = field:byte() == 32 and field or tokens[at]
    if not new then
      emptied[#emptied + 1], unlisted[#unlisted + 1] = field, entry
    elseif new ~= old then
      changed[#changed + 1], changed[#changed + 2] = field, new
      if not old then listed[#listed + 1], listed[#listed + 2] = '0', entry end
    end
  end
  call_many('HSET', POSTINGS, changed)
  call_many('ZADD', TOKENS, listed)
  call_many('HDEL', POSTINGS, emptied)
  for _, entry in ipairs(unlisted) do
    if entry:byte() == 32 or not is_held(entry) then call('ZREM', TOKENS, entry) end
  end
end
