-- Top-k: the docs with the greatest sum of weights, by a bit-sliced index.
--
-- Scores are whole numbers, stored by binary digit: digit n is a bitmap of the docs whose score has bit n set.
-- One BITOP then does a step of arithmetic for every doc at once, however common the term.

local HOLDERS, FLIPPING, TIED, CHOSEN = scratch('holders'), scratch('flipping'), scratch('tied'), scratch('chosen')
local digits, greatest = {}, 0

-- Adds a weight to the score of each doc in HOLDERS.
local function add_weight(weight)
  if greatest == 0 then clear(TIED) end
  call('BITOP', 'OR', TIED, TIED, HOLDERS)
  greatest = greatest + weight
  while 2 ^ #digits <= greatest do
    digits[#digits + 1] = scratch(#digits)
    clear(digits[#digits])
  end
  -- Binary addition, lowest digit first. FLIPPING has the docs whose digit changes: where the weight has a 0, those
  -- with a carry, and where it has a 1, the holders without one.
  local previous
  for _, digit in ipairs(digits) do
    local current = weight % 2
    weight = (weight - current) / 2
    if previous and current ~= previous then call('BITOP', 'XOR', FLIPPING, FLIPPING, HOLDERS) end
    if current == 1 then
      local flipping = previous and FLIPPING or HOLDERS
      call('BITOP', 'XOR', digit, digit, flipping)
      call('BITOP', 'AND', FLIPPING, flipping, digit)
      previous = 1
    elseif previous then
      call('BITOP', 'AND', SPARE, FLIPPING, digit)
      call('BITOP', 'XOR', digit, digit, FLIPPING)
      FLIPPING, SPARE, previous = SPARE, FLIPPING, 0
    end
  end
end

-- The `limit` docs with the greatest scores; of equals, the highest docs. From the highest digit down, CHOSEN has
-- the docs that are certainly among them, and TIED those that still may be.
local function top_k(limit)
  if greatest == 0 then return {} end
  local chosen, tied = 0, call('BITCOUNT', TIED)
  clear(CHOSEN)
  for at = #digits, 1, -1 do
    if chosen + tied <= limit or chosen == limit then break end
    call('BITOP', 'AND', SPARE, TIED, digits[at])
    local ahead = call('BITCOUNT', SPARE)
    if chosen + ahead > limit then
      TIED, SPARE, tied = SPARE, TIED, ahead
    elseif ahead > 0 then
      call('BITOP', 'OR', CHOSEN, CHOSEN, SPARE)
      call('BITOP', 'XOR', TIED, TIED, SPARE)
      chosen, tied = chosen + ahead, tied - ahead
    end
  end
  return take(TIED, math.min(tied, limit - chosen), take(CHOSEN, chosen, {}))
end
