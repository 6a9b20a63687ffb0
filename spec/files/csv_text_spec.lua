local support = require "spec.files.support"
local ty = require "tycho"

local function read(text, options)
  options = options or {}
  options.dtype = "string"
  return support.with_file(text, ty.read_csv, options)
end

describe("a CSV file that is read as text", function()
  it("gives its columns by position and by name", function()
    local columns, names = read 'text,label\r\n"a, ""b""\nc",1\r\nNA,\r\n'
    local text, label = { 'a, "b"\nc', "NA" }, { "1", "" }
    assert.same({ text, label, text = text, label = label }, columns)
    assert.same({ "text", "label" }, names)
  end)

  it("is not cut at the spaces around numbers, nor at a stray delimiter", function()
    local texts = { "I saw it 3 times", "dull; 2 hours", "10 | 10" }
    assert.same(texts, read("text,label\n" .. table.concat(texts, ",x\n") .. ",x\n").text)
    assert.same(texts, read("text\n" .. table.concat(texts, "\n")).text)
    assert.same({ "a, b", "c, d" }, read("text\tlabel\na, b\tx\nc, d\ty\n").text)
    assert.same({ "a, b", "c" }, read("text;label\na, b;x\nc;y\n").text)
  end)

  it("keeps each row of words, and leaves out a title and a sum", function()
    local rows = "text,label\nfine,a\n# so good,b\n42,a\nTotal,b\n"
    assert.same({ "fine", "# so good", "42", "Total" }, read(rows).text)
    assert.same({ "fine" }, read("Reviews\n\ntext,stars\nfine,5\nTotal,5\n").text)
  end)

  it("takes the options of numbers, and gives UTF-8", function()
    assert.same({ { "b", "d" } }, (read("a,b\nc,d\n", { header = false, columns = { -1 } })))
    assert.same({ { "fine", "bad" }, { "1", "0" } }, (read "fine,1\nbad,0\n"))
    assert.same({ "café" }, read("Text,n\ncaf\xE9,1\n", { columns = { "text" } })[1])
    assert.same({}, read("text,label\n").text)
  end)

  it("refuses a comma without quotes, and is named where text is no number", function()
    local ragged = "text,label\nfine,a\nwell, no,b\n"
    support.refuses("InvalidArgument", "row 3 has 3", ragged, ty.read_csv, { dtype = "string" })
    local err = support.refuses("InvalidArgument", "is text", "text,n\nfine,1\n", ty.read_csv)
    assert.matches('dtype = "string"', err.hint, 1, true)
  end)
end)
