-- Keeps the sums that `rfrec.trend` describes. Slots count from 1 here.

local HALF_LIVES = {1800000, 28800000, 432000000, 7776000000}
local KEPT_EPOCHS, STEPS_PER_HALF_LIFE, STEPS, FIRST_WEIGHT = 3, 64, 1024, 256

-- Adds to the items' sums in one hash, and leaves the results in `sums`. One read and one write take half the
-- time of a HINCRBY for each.
local function add_all(key, item_ids, targets, sums)
  local fields, writes, format = {}, {}, string.format
  for i = 1, #targets do fields[i] = item_ids[targets[i]] end
  -- An item comes once for its ratings, and once for each action.
  local stored, so_far = call('HMGET', key, unpack(fields)), {}
  for i = 1, #fields do
    local item = fields[i]
    local sum = sums[i] + (so_far[item] or stored[i] or 0)
    sums[i], so_far[item], writes[2 * i - 1], writes[2 * i] = sum, sum, item, format('%d', sum)
  end
  call('HSET', key, unpack(writes))
  for item, sum in pairs(so_far) do
    if sum == 0 then call('HDEL', key, item) end
  end
end

-- `slot_keys` are the shard's hashes of sums, and `batches` the call's {half-life from 0, epoch, targets, sums}.
-- Returns a function that corrects those sums by one event, and one that writes them.
local function open_trend(epochs_key, slot_keys, batches, latest)
  local epochs = call('HMGET', epochs_key, '0', '1', '2', '3', '4', '5', '6', '7', '8', '9', '10', '11', 'latest')
  local stored_latest, has_moved = tonumber(table.remove(epochs)) or -1, false
  for slot = 1, #epochs do epochs[slot] = tonumber(epochs[slot]) or -1 end
  local corrections = {}

  local function slot_of(half_life, epoch)
    for slot = half_life * KEPT_EPOCHS + 1, (half_life + 1) * KEPT_EPOCHS do
      if epochs[slot] == epoch then return slot end
    end
  end

  -- An epoch takes the slot of the oldest, unless it is older still.
  local function admit(half_life, epoch)
    local first = half_life * KEPT_EPOCHS + 1
    local oldest = math.min(unpack(epochs, first, first + KEPT_EPOCHS - 1))
    if epoch > oldest and not slot_of(half_life, epoch) then
      local slot = slot_of(half_life, oldest)
      epochs[slot], corrections[slot], has_moved = epoch, nil, true
      call('HSET', epochs_key, as_text[slot - 1], as_text[epoch])
      call('UNLINK', slot_keys[slot])
    end
  end
  for _, batch in ipairs(batches) do admit(batch[1], batch[2]) end

  local function correct(target, time, sign)
    if time > latest and sign > 0 then latest = time end
    for number, half_life in ipairs(HALF_LIVES) do
      local steps = floor(time / (half_life / STEPS_PER_HALF_LIFE))
      if sign > 0 then admit(number - 1, floor(steps / STEPS)) end
      local slot = slot_of(number - 1, floor(steps / STEPS))
      if slot then
        local own = corrections[slot] or {}
        local weight = floor(FIRST_WEIGHT * 2 ^ (steps % STEPS / STEPS_PER_HALF_LIFE) + 0.5)
        own[target], corrections[slot] = (own[target] or 0) + sign * weight, own
      end
    end
  end

  -- Returns the feed's `epochs`, `latest` and `trend`, and how many changes those are.
  local function write(item_ids)
    if latest > stored_latest then call('HSET', epochs_key, 'latest', as_text[latest]) end
    local changed, size, by_slot = {}, (has_moved or latest > stored_latest) and 1 or 0, {}
    for _, batch in ipairs(batches) do by_slot[slot_of(batch[1], batch[2]) or 0] = batch end
    for slot, key in ipairs(slot_keys) do
      local batch = by_slot[slot] or {0, 0, {}, {}}
      local targets, sums = corrected(batch[3], batch[4], corrections[slot])
      if #targets > 0 then
        add_all(key, item_ids, targets, sums)
        changed[#changed + 1], size = {slot - 1, targets, sums}, size + #targets
      end
    end
    return epochs, math.max(latest, stored_latest), changed, size
  end

  return correct, write
end
