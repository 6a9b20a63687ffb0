local expect = require "spec.training.expect"
local support = require "spec.files.support"
local ty = require "tycho"
local values = require "spec.support.values"

local NAN = 0 / 0

local function read(text, options) return support.with_file(text, ty.read_csv, options) end

local function gives(rows, names, text, options)
  options = options or {}
  options.dtype = options.dtype or "f64"
  local x, columns = read(text, options)
  values.expect(ty.tensor(rows, options.dtype), x, 0, text)
  assert.same(names, columns, text)
end

local function refuses(part, text, options)
  return support.refuses("InvalidArgument", part, text, ty.read_csv, options)
end

local function utf16(order, text)
  return (
    ("\u{FEFF}" .. text):gsub(
      utf8.charpattern,
      function(c) return (order .. "I2"):pack(utf8.codepoint(c)) end
    )
  )
end

describe("ty.read_csv gives the same table", function()
  for name, text in pairs {
    ["with Windows line ends and a DOS end"] = "å,b\r\n1,2.5\r\n-3,4000\r\n\x1A",
    ["with Mac line ends"] = "å,b\r1,2.5\r-3,4000",
    ["in little-endian UTF-16"] = utf16("<", "å\tb\n1\t2.5\n-3\t4000"),
    ["in big-endian UTF-16"] = utf16(">", "å,b\n1,2.5\n-3,4000"),
    ["in Windows-1252"] = "\xE5,b\n1,2.5\n-3,4000",
    ["with quotes and spaces"] = ' "å" , " b"\n"1", 2.5\u{A0}\n -3 ,"4000"\n',
    ["with Excel's sep line"] = "\u{FEFF}sep=:\r\nå:b\r\n1:2.5\r\n-3:4000\r\n",
    ["with decimal commas and points for thousands"] = "å;b\n1;2,5\n-3;4.000\n",
    ["with quoted decimal commas"] = 'å,b\n1,"2,5"\n-3,4000\n',
    ["with commas for thousands"] = 'å,b\n1,2.5\n-3,"4,000"\n',
    ["with spaces for thousands"] = "å\tb\n1\t2,5\n\u{2212}3\t4\u{202F}000,00\n",
    ["with bars"] = "å|b\n1|2.5\n-3|4e3\n",
    ["with aligned columns"] = "# made by hand, today\n å    b\n 1  2.5\n-3 4000 \n",
    ["as accountants write it"] = 'å,b\n$1.00,250%\n($3.00),"4,000.00 €"\n',
    ["below a title"] = "Results\nå,b\n1,2.5\n-3,4000\n",
    ["below a title with commas"] = "Results, March, by Ann\nå,b\n1,2.5\n-3,4000\n",
    ["below notes"] = "Report\nYear,2024\nBy,Ann\n\nå,b\n1,2.5\n-3,4000\n",
    ["below a row of groups"] = "both,\nå,b\n1,2.5\n-3,4000\n",
    ["away from the corner of the sheet"] = ",,,\n,Title,,\n,å,b,\n,1,2.5,\n,-3,4000,\n",
    ["with empty rows and comments"] = '\nå,b\n# note\n1,2.5\n"",""\n  \n-3,4000\n,\n',
    ["above a row of totals"] = "å,b\n1,2.5\n-3,4000\nTotal:,4002.5\n\n",
  } do
    it(name, function() gives({ { 1, 2.5 }, { -3, 4000 } }, { "å", "b" }, text) end)
  end
end)

describe("ty.read_csv", function()
  local people = 'name,Age,"the ""x""\nvalue"\n"Lee, A.",30,1.5\nTotal,NA,2\n"B\n;1",41,\n'

  it("gives the columns that are asked for, in that order, whatever the others hold", function()
    local rows, names = { { 1.5, 30 }, { 2, NAN }, { NAN, 41 } }, { 'the "x"\nvalue', "Age" }
    gives(rows, names, people, { columns = { 3, "age" } })
    gives(rows, names, people, { columns = { -1, -2 } })
    gives({ { 5.1 }, { 4.9 } }, nil, "5.1,setosa\n4.9,setosa\n", { columns = { 1 } })
    gives({ { 2 } }, { "A" }, "a,A\n1,2", { columns = { "A" } })
  end)

  it("names a column that is text, absent or there twice", function()
    refuses("row 3, column 1 ('name'): 'Lee, A.' is text", people)
    refuses("row 3, column 2 ('b'): '#DIV/0!' is text", "a,b\n1,2\n3,#DIV/0!\n")
    refuses("row 2, column 1 ('a'): 'kg' is text", "a,b\nkg,m\n3,4\n")
    refuses("columns 1 and 2 are both named 'a'", "a,a\n1,2", { columns = { "a" } })
    support.refuses(
      "NotFound",
      "did you mean 'name'",
      people,
      ty.read_csv,
      { columns = { "nmae" } }
    )
    support.refuses("NotFound", "no header", "1,2", ty.read_csv, { columns = { "a" } })
    support.refuses(
      "OutOfRange",
      "column 0 is outside 1..2",
      "1,2",
      ty.read_csv,
      { columns = { 0 } }
    )
  end)

  it("finds the header, or goes by the option", function()
    gives({ { 0, 1.5 } }, { "", "value" }, ",value\n0,1.5\n")
    gives({ { 2 } }, { "10" }, "t,10,20\n1,2,3\n", { columns = { "10" } })
    gives({ { 1, NAN } }, { "x", "" }, "x,\n1,NA\n", { header = true })
    gives({ { 1, 2, 3 } }, nil, "Title\n1,2,3\n")
    gives({ { NAN, NAN }, { 1, 2 } }, nil, "NA,NA\n1,2\n")
    gives({ { 3, 4 } }, { "1", "2" }, "1,2\n3,4\n", { header = true })
    refuses("row 1, column 1: 'a' is text", "a,b\n1,2\n", { header = false })
    assert.same({ 0, 2 }, read("a,b\n").shape)
  end)

  it("asks for header where a first row may be names or values", function()
    for text, rows in pairs {
      ["0,1,2\n0.5,1.5,2.5\n"] = 2,
      [",0,1\n0,5,6\n"] = 2,
      ["0\n0.5\n1.5\n"] = 3,
      ["2019,2020\n5,6\n"] = 2,
      ["?,20,35\n3,4.5,5\n"] = 2,
      ["t,10,20\n1,2,3\n"] = 2,
      ["#DIV/0!\n1\n2\n"] = 3,
      ["?,?\n1,2\n"] = 2,
      ["?,cat\n1,dog\n"] = 2,
      ["Ann,NA\nBob,3\n"] = 2,
      ["Ann,\nBob,3\n"] = 2,
      ["Ann,1\nBob,2\n\nCy,lost\nDi,4\n"] = 4,
      ["good,yes\nbad,no\nfine,yes\n"] = 3,
    } do
      assert.matches("header = false", refuses("may be", text).hint, 1, true)
      assert.equal(rows, #read(text, { header = false, dtype = "string" })[1], text)
    end
    gives({ { 0.5, 1.5 } }, { "0", "1" }, "0,1\n0.5,1.5\n", { header = true })
    refuses("row 2, column 1 ('x'): '?' is text", "x\n?\n1\n")
  end)

  it("leaves out a last row labelled Total only if it has the sums", function()
    local function column(rows, options)
      options = options or {}
      options.columns, options.dtype = { 2 }, "f64"
      return read("name,v,w\n" .. rows, options):flatten():totable()
    end
    assert.same({ 1, 2 }, column "Shell,1,5\nBP,2,NA\nTotal,3,5\n")
    assert.same({ 1.33, 1.33, 1.33 }, column "a,1.33,\nb,1.33,\nc,1.33,\nTotal,4.00,\n")
    assert.same({ 1, 2, 9 }, column "Shell,1,0\nBP,2,0\nTotal,9,0\n")
    local partly = "Shell,1,4\nBP,2,6\nTotal,3,5\n"
    assert.matches(
      "total = true",
      refuses("row 4 may be a row of totals", "name,v,w\n" .. partly).hint
    )
    assert.same({ 1, 2 }, column(partly, { total = true }))
    assert.same({ 1, 2, 3 }, column(partly, { total = false }))
  end)

  it("does not take a row of data for a comment or a gap", function()
    gives(
      { { 1 }, { NAN }, { 3 } },
      { "v" },
      "n,v\n# of a,1\n# of b,NA\n# note\nc,3\n",
      { columns = { 2 } }
    )
    refuses(
      "row 3, column 1: '# of b' may begin a comment",
      "n,v\na,1\n# of b,\n",
      { columns = { 2 } }
    )
    local holes = "a,b\n1,\n,\n3,4\n"
    assert.matches("empty_rows = true", refuses("row 3 may be a gap", holes).hint)
    gives({ { 1, NAN }, { NAN, NAN }, { 3, 4 } }, { "a", "b" }, holes, { empty_rows = true })
    gives({ { 1, NAN }, { 3, 4 } }, { "a", "b" }, holes, { empty_rows = false })
  end)

  it("does not drop a row of empty cells between rows of data on a guess", function()
    for text, row in pairs { ["x,y\n1,2\n,\n3,4\n"] = { NAN, NAN }, ["x\n1\n\n3\n"] = { NAN } } do
      assert.matches("empty_rows = true", refuses("row 3 may be a gap", text).hint)
      values.expect(ty.tensor(row), read(text, { empty_rows = true })[2], 0, text)
      assert.equal(2, #read(text, { empty_rows = false }))
    end
    gives({ { 1 }, { 3 } }, { "x" }, "x\n1\n3\n\n\n")
  end)

  it("reads one column", function()
    gives({ { 1 }, { NAN }, { 2.5 } }, { "mass, kg" }, 'mass, kg\n1\n""\n\n2.5\n')
    gives({ { 1.5 }, { 2 } }, { "x" }, "x\n1,5\n2\n", { delimiter = ";" })
  end)

  it("says where a file is ambiguous, and which option settles it", function()
    refuses("row 2, column 1 ('a'): '1.234' is ambiguous", "a;b\n1.234;2\n")
    refuses("row 3, column 2 ('b'): '1,234' is ambiguous", "a\tb\n1\t2\n3\t1,234\n")
    gives({ { 1.234, 2 } }, nil, "1.234;2\n", { decimal = "." })
    gives({ { 1234, 2 } }, nil, "1.234;2\n", { decimal = "," })
    gives({ { 1.234, 2.5 } }, nil, "1.234;2.5\n")
    gives({ { 1.234, 2 } }, nil, "1.234,2\n")
    refuses("row 2, column 1: '1,5' may be one number or two", "x\n1,5\n2,25\n")
    refuses("row 1, column 2: 'oops' may be a value or a name", "1.5,oops\n1,2\n")
    refuses("row 1, column 2: '2020' may be", "land,2020,2021\nFR,1,2\n", { columns = { 2 } })
    refuses("row 2, column 1: '2,5' has a decimal comma", "1.5;1\n2,5;1\n")
    refuses("'1,5' is not a number with a decimal point", "1,5;2", { decimal = "." })
  end)

  it("refuses rows of other lengths, an open quote and other kinds of file", function()
    refuses("row 3 has 3 columns, but row 1 has 2", "a,b\n1,2\n3,4,5\n")
    refuses("row 3, column 2: its quote is never closed", 'a,b\n1,2\n3,"4\n')
    refuses("empty", "\n \n")
    refuses("UTF-16 that is cut off", utf16("<", "a,b\n1,2"):sub(1, -2))
    refuses("HTML", support.fixture "page.npz")
    refuses("Excel workbook", support.fixture "stored.npz")
    refuses("read it with ty.load", support.fixture "i64.npy")
  end)

  it("keeps integers exact, or names the one that does not fit", function()
    local text = "9007199254740993,-9223372036854775808,3.0,1e3"
    gives({ { 9007199254740993, math.mininteger, 3, 1000 } }, nil, text, { dtype = "i64" })
    gives({ { true, false, true } }, nil, "TRUE,false,1", { dtype = "bool" })
    gives({ { 2 ^ 24, 2 ^ 70 } }, nil, "16777216,1180591620717411303424", { dtype = "f32" })
    refuses("column 1 ('id'): f32 cannot hold the integer '16777217'", "id\n16777217")
    refuses("f64 cannot hold the integer", text, { dtype = "f64" })
    refuses("i64 cannot hold", "9223372036854775808", { dtype = "i64" })
    refuses("u8 cannot hold '256'", "256", { dtype = "u8" })
    refuses("i32 cannot hold '0.05'", "0.05", { dtype = "i32" })
    refuses("bool cannot hold '2'", "2", { dtype = "bool" })
    refuses("i32 has no NaN", "1,NA", { dtype = "i32" })
    refuses("too large for f32", "1e39")
  end)

  it("rounds every number as Lua does", function()
    local cells, rows = { "-inf", ".5", "5.", "4.9e-324", "1e-999", "0." .. ("3"):rep(500) }, {}
    for i = 1, 600 do
      cells[#cells + 1] = ("%%.%d%s")
        :format(i % 19 + 1, i % 2 == 0 and "e" or "f")
        :format(math.random() * 10 ^ (i % 41 - 20))
    end
    for i, cell in ipairs(cells) do
      rows[i] = { tonumber(cell) or -math.huge }
    end
    gives(rows, nil, table.concat(cells, "\n"))
  end)

  it("checks its options", function()
    for text, options in pairs {
      ["did you mean 'columns'"] = { column = { 1 } },
      ["a list of names"] = { columns = "a" },
      ["a name or a position"] = { columns = { 1.5 } },
      ["one character"] = { delimiter = "\\t" },
      ["true or false"] = { header = 1 },
      ["decimal must be"] = { decimal = ";" },
      ["f33"] = { dtype = "f33" },
    } do
      expect.refusal("InvalidArgument", text, function() ty.read_csv("x.csv", options) end)
    end
  end)
end)
