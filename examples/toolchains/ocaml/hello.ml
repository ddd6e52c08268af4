let () = Printf.printf "hello, %d\n" (6 * 7)
