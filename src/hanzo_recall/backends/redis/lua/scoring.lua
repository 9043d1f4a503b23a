-- Finding the docs with the greatest sum of weights, without looking at single docs.
--
-- Scores are whole numbers, kept sideways: digit n is a bitmap of the docs whose score has bit n set.
-- One BITOP then does a step of arithmetic for every doc at once, however common the term.

local HOLDERS, MOVING, TIED, CHOSEN = scratch('holders'), scratch('moving'), scratch('tied'), scratch('chosen')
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
  -- MOVING has the docs whose digit flips: at a 0 of the weight those with a carry, at a 1 the other holders.
  local previous
  for _, digit in ipairs(digits) do
    local current = weight % 2
    weight = (weight - current) / 2
    if previous and current ~= previous then call('BITOP', 'XOR', MOVING, MOVING, HOLDERS) end
    if current == 1 then
      local moving = previous and MOVING or HOLDERS
      call('BITOP', 'XOR', digit, digit, moving)
      call('BITOP', 'AND', MOVING, moving, digit)
      previous = 1
    elseif previous then
      call('BITOP', 'AND', SPARE, MOVING, digit)
      call('BITOP', 'XOR', digit, digit, MOVING)
      MOVING, SPARE, previous = SPARE, MOVING, 0
    end
  end
end

-- The `limit` docs with the greatest scores; of equals, the highest docs.
local function strongest(limit)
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
