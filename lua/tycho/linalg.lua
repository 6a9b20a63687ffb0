-- Linear algebra through LAPACK: `ty.linalg`.
require "tycho"

return require("tycho.core").linalg_ops
