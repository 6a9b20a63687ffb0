-- The samples of an autoencoder, a physics-informed network and fine-tuning, on small inputs.
local files = require "spec.support.files"
local ty = require "tycho"

describe("samples/vae.lua", function()
  it("lowers its loss, and draws images", function()
    local folder <close> = files.folder()
    local pixels = {}
    for i = 1, 2 * 784 do
      pixels[i] = i % 3 == 0 and 255 or 0
    end
    for _, prefix in ipairs { "train", "t10k" } do
      folder:write(prefix .. "-images-idx3-ubyte", files.idx(0x08, "B", { 2, 28, 28 }, pixels))
      folder:write(prefix .. "-labels-idx1-ubyte", files.idx(0x08, "B", { 2 }, { 0, 9 }))
    end
    local output = files.run(files.tycho .. " samples/vae.lua " .. files.quote(folder.path))
    local first, last = output:match "epoch 1: loss (%S+).*epoch 5: loss (%S+)"
    assert.is_true(tonumber(last) < 0.9 * tonumber(first), output)
    assert.matches("28 × 84", output, 1, true)
  end)
end)

describe("samples/heat.lua", function()
  it("comes near the exact solution", function()
    local output = files.run(files.tycho .. " samples/heat.lua 300")
    assert.is_true(tonumber(output:match "t = 1: (%S+)\n$") < 0.01, output)
  end)
end)

describe("samples/fine_tune.lua", function()
  it("learns the labels of a CSV file, with the model in a folder", function()
    local folder <close> = files.folder()
    folder:write(
      "tokenizer.json",
      [[{ "pre_tokenizer": { "type": "Whitespace" }, "model": { "type": "WordPiece",
          "unk_token": "?", "vocab": { "?": 0, "sun": 1, "moon": 2, "star": 3 } } }]]
    )
    local embedding = ty.param(ty.eye(4) * 10)
    local encoder = ty.program(function()
      local ids = ty.data("input_ids", { "batch", "time" }, "i64")
      ty.data("attention_mask", { "batch", "time" }, "i64")
      ty.data("token_type_ids", { "batch", "time" }, "i64")
      return { last_hidden_state = embedding:take(1, ids, { base = 0 }) }
    end)
    folder:run "mkdir onnx"
    ty.save(folder.path .. "/onnx/model.onnx", encoder)
    folder:write("sky.csv", "text,label\n" .. ('sun,day\n"moon, star",night\n'):rep(50))
    local command =
      'HF_HUB_OFFLINE=1 %s "$OLDPWD/samples/fine_tune.lua" sky.csv --model . --epochs 30'
    assert.matches("epoch 30: 20 of 20 right\n$", (folder:run(command:format(files.tycho))))
  end)
end)
